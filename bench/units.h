#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <string>

namespace gpuxfer {

constexpr std::size_t KiB = 1024;
constexpr std::size_t MiB = 1024 * KiB;
constexpr std::size_t GiB = 1024 * MiB;

constexpr std::size_t round_up(std::size_t bytes, std::size_t step) {
  return (bytes + step - 1) / step * step;
}

inline std::string size_text(std::size_t bytes) {
  if (bytes < KiB) return fmt::format("{} B", bytes);
  const bool large = bytes >= MiB;
  return fmt::format("{:.6g} {}", static_cast<double>(bytes) / (large ? MiB : KiB),
                     large ? "MiB" : "KiB");
}

}  // namespace gpuxfer
