#include "bench/measure/verify.h"

#include "bench/machine/cpu.h"
#include "kernels/kernels.h"

namespace gpuxfer {
namespace {

std::string what_they_were(const Tally& tally) {
  if (tally.untouched == tally.wrong) return "untouched";
  if (tally.zeros == tally.wrong) return "zeros";
  return tally.ones == tally.wrong ? "0xFF" : "other";
}

Tally inspect_on(const Station& gpu, const std::byte* memory, const Expectation& expected) {
  Tally* const tally = gpu.reset_tally();
  cuda::check(kernels::inspect(memory, expected, tally, gpu.lane(0).enter()));
  return gpu.read_tally();
}

}  // namespace

void paint(const Span& span, std::size_t bytes, Pattern pattern) {
  if (span.owner == nullptr) {
    cpu::paint(span.memory, bytes, pattern);
    return;
  }
  cuda::check(kernels::paint(span.memory, bytes, pattern, span.owner->lane(0).enter()));
  span.owner->lane(0).synchronize();
}

std::optional<WrongBytes> inspect(const Span& span, const Expectation& expected) {
  const Tally tally = span.owner != nullptr ? inspect_on(*span.owner, span.memory, expected)
                                            : cpu::inspect(span.memory, expected);
  // A tally that was lost or zeroed on its way here would otherwise read as "nothing wrong".
  if (tally.seed != expected.pattern.seed) {
    throw std::runtime_error("the result of the verification did not come back from the GPU");
  }
  if (tally.wrong == 0) return std::nullopt;
  return WrongBytes{
      .first = static_cast<long long>(tally.first) - static_cast<long long>(expected.lead),
      .count = tally.wrong,
      .outside = tally.outside,
      .what = what_they_were(tally),
  };
}

}  // namespace gpuxfer
