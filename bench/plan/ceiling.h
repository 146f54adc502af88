#pragma once

#include <optional>

#include "bench/plan/case.h"

namespace gpuxfer {

// Whether all that the case touches fits in L2, so that it measures the cache.
bool fits_in_l2(const Case& c);

// The most payload, in GB/s, that the links or the memory could carry, where that is known.
std::optional<double> ceiling_gb_per_s(const Case& c);

}  // namespace gpuxfer
