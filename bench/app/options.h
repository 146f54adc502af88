#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/plan/request.h"

namespace gpuxfer {

enum class Action { measure, list, names, info };

struct Options {
  Request request;
  Action action = Action::measure;
  int rounds = 1;
  double deadline_seconds = 30;
  bool force = false;  // Whether to measure on GPUs that other work is using.
  std::string nccl;    // The library, if the user chose one.

  std::vector<std::string> standard_flags;  // The --benchmark_* flags, untouched.
  std::string out;                          // What they say of the output.
  bool out_is_json = true;
  bool display_is_json = false;
};

// Gives nothing after --help and --version. Throws UsageError.
std::optional<Options> parse_options(int argc, const char* const* argv);

}  // namespace gpuxfer
