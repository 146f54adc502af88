// Runs get committed and published, so they hold no secret and no folder with a user's name.
#pragma once

#include <string>

namespace gpuxfer {

// Cuts each absolute path in the text to its file name. The system's own files keep their paths.
std::string without_folders(const std::string& text);

// The value of one of NCCL's tuning variables. Any other variable is only said to be "set".
std::string recorded_nccl_value(const std::string& name, const std::string& value);

}  // namespace gpuxfer
