#include "bench/machine/privacy.h"

#include <regex>
#include <string_view>

namespace gpuxfer {

std::string without_folders(const std::string& text) {
  if (text.find('/') == std::string::npos) return text;
  static const std::regex folders(R"((^|[\s('"=:,])/(?!(?:dev|etc|proc|sys)/)(?:[^\s/:,]+/+)+)");
  return std::regex_replace(text, folders, "$1");
}

std::string recorded_nccl_value(const std::string& name, const std::string& value) {
  constexpr std::string_view prefix = "NCCL_";
  constexpr std::string_view tuning = GPUXFER_NCCL_TUNING;  // With a space around each name.
  const bool known = tuning.find(' ' + name.substr(prefix.size()) + ' ') != std::string_view::npos;
  return known ? without_folders(value) : "set";
}

}  // namespace gpuxfer
