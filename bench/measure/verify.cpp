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

template <class Bytes>
std::optional<WrongBytes> wrong_in(const Tally& tally, const Expected<Bytes>& expected) {
  // A tally that was lost or zeroed on its way here would otherwise read as "nothing wrong".
  if (tally.seed != seed_of(expected.pattern)) {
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

template <class Bytes>
std::optional<WrongBytes> inspect_on_gpu(auto kernel, const Span& span,
                                         const Expected<Bytes>& expected) {
  Tally* const tally = span.owner->reset_tally();
  cuda::check(kernel(span.memory, expected, tally, span.owner->lane(0).enter()));
  return wrong_in(span.owner->read_tally(), expected);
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

void paint_sums(const Span& span, std::size_t bytes, Sums sums) {
  cuda::check(kernels::paint_sums(span.memory, bytes, sums, span.owner->lane(0).enter()));
  span.owner->lane(0).synchronize();
}

std::optional<WrongBytes> inspect(const Span& span, const Expectation& expected) {
  return span.owner != nullptr ? inspect_on_gpu(kernels::inspect, span, expected)
                               : wrong_in(cpu::inspect(span.memory, expected), expected);
}

std::optional<WrongBytes> inspect_sums(const Span& span, const Expected<Sums>& expected) {
  return inspect_on_gpu(kernels::inspect_sums, span, expected);
}

}  // namespace gpuxfer
