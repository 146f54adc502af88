#pragma once

#include <stdexcept>
#include <string>

#include "bench/record/evidence.h"

namespace gpuxfer {

// Other work is using a GPU.
class Busy : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// `name` is the case, or empty if there was none.
Failure failure_of(const std::string& name, const std::exception& error);

}  // namespace gpuxfer
