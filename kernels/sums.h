// What the buffers of a reduction hold: floats whose sum is exact in whatever order it is taken.
#pragma once

#include <cstring>

#include "kernels/pattern.h"

namespace gpuxfer {

// Each rank's element is a + weight × b, where a and b are whole numbers from 1 up that depend on
// the position, and the weight on the rank. So the sum over any ranks has the same form, and shows
// a rank that was left out or counted twice. No sum exceeds 2^24, up to which floats are exact.
struct Sums {
  static constexpr std::uint32_t weights = 61;  // Ranks this far apart have the same one.

  Pattern pattern;  // Its start is a multiple of 8 wherever `eight_at` is used.
  std::uint32_t most_a = 0;
  std::uint32_t most_b = 0;
  std::uint32_t terms = 0;  // How many ranks' elements have been added.
  std::uint32_t weight = 0;

  [[nodiscard]] static Sums of_rank(std::uint64_t seed, int rank, int ranks) {
    const std::uint32_t share = (1U << 23U) / ranks;
    return {{seed}, share, share / weights, 1, 1 + (rank % weights)};
  }
  [[nodiscard]] static Sums of_all(std::uint64_t seed, int ranks) {
    Sums total = of_rank(seed, 0, ranks);
    for (int rank = 1; rank < ranks; ++rank) total.add(of_rank(seed, rank, ranks));
    return total;
  }
  void add(const Sums& other) {
    terms += other.terms;
    weight += other.weight;
  }

  [[nodiscard]] GPUXFER_ANYWHERE float element(std::uint64_t index) const {
    const std::uint64_t word = Pattern{pattern.seed}.word(index);
    const std::uint64_t a = 1 + (((word >> 32U) * most_a) >> 32U);
    const std::uint64_t b = 1 + (((word & 0xFFFFFFFFU) * most_b) >> 32U);
    return static_cast<float>(static_cast<std::uint32_t>((terms * a) + (weight * b)));
  }

  [[nodiscard]] GPUXFER_ANYWHERE std::uint64_t eight_at(std::uint64_t offset) const {
    const std::uint64_t index = (pattern.start + offset) / sizeof(float);
    return (bits_of(index) | (bits_of(index + 1) << 32U)) ^ (pattern.mask * 0x0101010101010101ULL);
  }

  [[nodiscard]] GPUXFER_ANYWHERE std::uint8_t byte_at(std::uint64_t offset) const {
    const std::uint64_t at = pattern.start + offset;
    return static_cast<std::uint8_t>((bits_of(at / 4) >> (8 * (at % 4))) ^ pattern.mask);
  }

  [[nodiscard]] Sums from(std::uint64_t offset) const { return with(pattern.from(offset)); }
  [[nodiscard]] Sums complement() const { return with(pattern.complement()); }
  [[nodiscard]] Sums with(const Pattern& other) const {
    return {other, most_a, most_b, terms, weight};
  }

 private:
  [[nodiscard]] GPUXFER_ANYWHERE std::uint64_t bits_of(std::uint64_t index) const {
    const float value = element(index);
    std::uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);  // Device code has no std::bit_cast.
    return bits;
  }
};

GPUXFER_ANYWHERE inline std::uint64_t seed_of(const Pattern& pattern) { return pattern.seed; }
GPUXFER_ANYWHERE inline std::uint64_t seed_of(const Sums& sums) { return sums.pattern.seed; }

}  // namespace gpuxfer
