// Where a case's bytes lie in its buffers.
#pragma once

#include <optional>
#include <string>

#include "bench/modes.h"
#include "kernels/pattern.h"

namespace gpuxfer {

constexpr std::size_t guard_bytes = 4 * KiB;  // A whole page, so that payloads start on one.

// Both ends have the same layout.
struct Geometry {
  Layout layout;
  std::size_t source_lead = guard_bytes;
  std::size_t destination_lead = guard_bytes;
  std::string keys;  // What the shape adds to the name.

  // The payload with its guards.
  [[nodiscard]] std::size_t span() const {
    return round_up(layout.extent() + (2 * guard_bytes), 256);
  }
};

// Why the mode cannot take this size, if it cannot.
std::optional<std::string> size_objection(const Mode& mode, std::size_t bytes);

Geometry geometry_of(Shape shape, std::size_t bytes);

}  // namespace gpuxfer
