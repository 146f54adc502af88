// Paints and inspects memory through its owner: the CPU for the host's, and for a GPU's that GPU.
// The path under test therefore never vouches for itself.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "bench/measure/station.h"
#include "kernels/sums.h"

namespace gpuxfer {

// Memory, and who may be trusted to reach it. A null owner is the CPU.
struct Span {
  std::byte* memory = nullptr;
  const Station* owner = nullptr;
};

struct WrongBytes {
  std::optional<long long> first;  // From the start of the payload, so negative in the front guard.
  std::optional<std::size_t> count;
  std::size_t outside = 0;  // How many of them lie in guards and gaps.
  std::string what;         // "zeros", "0xFF", "untouched" or "other".
};

// Both wait until they are done.
void paint(const Span& span, std::size_t bytes, Pattern pattern);
std::optional<WrongBytes> inspect(const Span& span, const Expectation& expected);

// The same for a reduction's buffers, which are a GPU's.
void paint_sums(const Span& span, std::size_t bytes, Sums sums);
std::optional<WrongBytes> inspect_sums(const Span& span, const Expected<Sums>& expected);

}  // namespace gpuxfer
