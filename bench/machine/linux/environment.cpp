#include <unistd.h>

#include <cstdlib>

#include "bench/machine/os.h"

namespace gpuxfer::os {

std::optional<std::string> environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::map<std::string, std::string> environment_starting(std::string_view prefix) {
  std::map<std::string, std::string> found;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const std::size_t equals = text.find('='); text.starts_with(prefix))
      found.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return found;
}

void set_environment(const char* name, const char* value) {
  if (value != nullptr) {
    setenv(name, value, 1);
  } else {
    unsetenv(name);
  }
}

}  // namespace gpuxfer::os
