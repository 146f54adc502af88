// How the files behind nvml.h call the library.
#pragma once

#include <nvml.h>

#include <optional>
#include <vector>

#include "bench/machine/os.h"

namespace gpuxfer::nvml {

inline bool started() {
  static const bool done = [] {
    auto* start = reinterpret_cast<decltype(nvmlInit_v2)*>(os::nvml_symbol("nvmlInit_v2"));
    return start != nullptr && start() == NVML_SUCCESS;
  }();
  return done;
}

template <class Function, class... Arguments>
nvmlReturn_t call(const char* name, Arguments... arguments) {
  auto* function = started() ? reinterpret_cast<Function*>(os::nvml_symbol(name)) : nullptr;
  return function != nullptr ? function(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
}

// For the many functions whose last argument receives the answer.
template <class Value, class Function, class... Arguments>
std::optional<Value> ask(const char* name, Arguments... arguments) {
  Value value{};
  if (call<Function>(name, arguments..., &value) != NVML_SUCCESS) return std::nullopt;
  return value;
}

// These take the name and the type from one token, so that the header checks every call.
#define NVML_CALL(function, ...) call<decltype(function)>(#function, __VA_ARGS__)
#define NVML_ASK(Value, function, ...) \
  ask<Value, decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__)

// The sum of those of the fields that the GPU has.
inline std::optional<unsigned long long> sum_of(nvmlDevice_t device,
                                                std::vector<nvmlFieldValue_t> fields) {
  std::optional<unsigned long long> sum;
  const int count = static_cast<int>(fields.size());
  if (count == 0 ||
      NVML_CALL(nvmlDeviceGetFieldValues, device, count, fields.data()) != NVML_SUCCESS)
    return sum;
  for (const nvmlFieldValue_t& field : fields) {
    if (field.nvmlReturn != NVML_SUCCESS) continue;
    const bool narrow = field.valueType == NVML_VALUE_TYPE_UNSIGNED_INT;
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-union-access)
    sum = sum.value_or(0) + (narrow ? field.value.uiVal : field.value.ullVal);
  }
  return sum;
}

}  // namespace gpuxfer::nvml
