// Reads /proc and /sys. A file that is absent or says something unexpected is an unknown fact.
#pragma once

#include <algorithm>
#include <sstream>

#include "bench/machine/os.h"

namespace gpuxfer::os {

inline std::vector<std::string> sorted_names(const std::string& folder) {
  std::vector<std::string> names = system_folder(folder);
  std::ranges::sort(names);
  return names;
}

// The rest of the first line that starts with `key`, less the separator after the key.
inline std::optional<std::string> line_of(const std::string& path, const std::string& key = "") {
  std::istringstream lines(read_system_file(path).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    const std::size_t value = line.find_first_not_of(" \t:", key.size());
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return std::nullopt;
}

inline std::optional<long long> number_in(const std::string& path, const std::string& key = "") {
  long long number = 0;
  std::istringstream text(line_of(path, key).value_or(""));
  return text >> number ? std::optional(number) : std::nullopt;
}

}  // namespace gpuxfer::os
