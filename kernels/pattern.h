// What a verified buffer must hold. The GPU and the CPU share this one definition.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define GPUXFER_ANYWHERE __host__ __device__
#else
#define GPUXFER_ANYWHERE
#endif

namespace gpuxfer {

// An endless run of bytes that depends on position and seed. Each step of `word` can be undone, so
// no 8-byte word occurs twice and data that lands at the wrong offset never looks right.
struct Pattern {
  std::uint64_t seed = 0;
  std::uint64_t start = 0;
  std::uint8_t mask = 0;

  static constexpr std::uint64_t step =
      0x9E3779B97F4A7C15ULL;  // From one word's product to the next.

  [[nodiscard]] GPUXFER_ANYWHERE std::uint64_t product(std::uint64_t index) const {
    return (index + seed) * step;
  }

  // For one product, or a vector of them.
  template <class Words>
  [[nodiscard]] GPUXFER_ANYWHERE Words mixed(Words products) const {
    // Clang combines a vector only with a scalar of its elements' exact type.
    const std::uint64_t masks = mask * 0x0101010101010101ULL;
    return products ^ (products >> 32U) ^ masks;
  }

  [[nodiscard]] GPUXFER_ANYWHERE std::uint64_t word(std::uint64_t index) const {
    return mixed(product(index));
  }

  // The eight bytes from `offset` on, lowest address in the lowest bits.
  [[nodiscard]] GPUXFER_ANYWHERE std::uint64_t eight_at(std::uint64_t offset) const {
    const std::uint64_t at = start + offset;
    const std::uint64_t bits = (at % 8) * 8;
    return bits == 0 ? word(at / 8) : (word(at / 8) >> bits) | (word((at / 8) + 1) << (64 - bits));
  }

  [[nodiscard]] GPUXFER_ANYWHERE std::uint8_t byte_at(std::uint64_t offset) const {
    return static_cast<std::uint8_t>(eight_at(offset));
  }

  [[nodiscard]] Pattern from(std::uint64_t offset) const { return {seed, start + offset, mask}; }
  [[nodiscard]] Pattern masked(std::uint8_t bits) const {
    return {seed, start, static_cast<std::uint8_t>(mask ^ bits)};
  }
  [[nodiscard]] Pattern complement() const { return masked(0xFF); }
};

// Rows of `width` bytes that start `pitch` apart, in slices that start `slice_pitch` apart.
struct Layout {
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t pitch = 0;
  std::size_t slices = 1;
  std::size_t slice_pitch = 0;

  [[nodiscard]] GPUXFER_ANYWHERE bool contiguous() const { return rows == 1 && slices == 1; }
  [[nodiscard]] GPUXFER_ANYWHERE std::size_t payload() const { return width * rows * slices; }
  [[nodiscard]] GPUXFER_ANYWHERE std::size_t extent() const {
    return ((slices - 1) * slice_pitch) + ((rows - 1) * pitch) + width;
  }

  // Where the payload's byte number `index` lies.
  [[nodiscard]] GPUXFER_ANYWHERE std::size_t offset_of(std::size_t index) const {
    if (contiguous()) return index;
    const std::size_t row = index / width;
    return ((row / rows) * slice_pitch) + ((row % rows) * pitch) + (index % width);
  }

  // How many bytes from `offset` on are all payload or all gap, and which of the two.
  struct Run {
    std::size_t bytes;
    bool payload;
  };
  [[nodiscard]] GPUXFER_ANYWHERE Run run_at(std::size_t offset) const {
    if (offset >= extent()) return {SIZE_MAX, false};
    const std::size_t in_slice = slices == 1 ? offset : offset % slice_pitch;
    if (in_slice >= ((rows - 1) * pitch) + width) return {slice_pitch - in_slice, false};
    const std::size_t in_row = rows == 1 ? in_slice : in_slice % pitch;
    return in_row < width ? Run{width - in_row, true} : Run{pitch - in_row, false};
  }
};

// What an inspection found. The four after `wrong` count among the wrong bytes. They have the type
// that CUDA's 64-bit atomics take.
struct Tally {
  using Count = unsigned long long;
  Count seed = 0;  // That of the pattern inspected: the proof that the inspection ran.
  Count first = ~0ULL;
  Count wrong = 0;
  Count zeros = 0;
  Count ones = 0;
  Count untouched = 0;
  Count outside = 0;
  Count bits = 0;  // Those that were wrong in any word of 64.

  void add(const Tally& part) {
    first = part.first < first ? part.first : first;
    wrong += part.wrong;
    zeros += part.zeros;
    ones += part.ones;
    untouched += part.untouched;
    outside += part.outside;
    bits |= part.bits;
  }
};

// A destination after a transfer: the pattern in the payload, which begins `lead` bytes into the
// span, and the pattern's complement in the guards and gaps around it.
template <class Bytes>
struct Expected {
  Bytes pattern;
  Layout layout;
  std::size_t lead = 0;
  std::size_t span = 0;  // A multiple of 16.
  bool shared = false;   // What lies around the payload is another transfer's, and may be anything.

  [[nodiscard]] GPUXFER_ANYWHERE Layout::Run run_at(std::size_t offset) const {
    return offset < lead ? Layout::Run{lead - offset, false} : layout.run_at(offset - lead);
  }

  GPUXFER_ANYWHERE void judge(std::size_t offset, std::uint8_t found, Tally& tally) const {
    const bool payload = run_at(offset).payload;
    const std::uint8_t sent = pattern.byte_at(offset);
    const auto before = static_cast<std::uint8_t>(~sent);
    if (found == (payload ? sent : before) || (shared && !payload)) return;
    tally.first = offset < tally.first ? offset : tally.first;  // Device code has no std::min.
    tally.wrong += 1;
    tally.zeros += found == 0 ? 1 : 0;
    tally.ones += found == 0xFF ? 1 : 0;
    tally.untouched += found == before ? 1 : 0;
    tally.outside += payload ? 0 : 1;
    tally.bits |= static_cast<Tally::Count>(found ^ (payload ? sent : before))
                  << (8 * (offset % 8));
  }

  // Judges the 16 bytes at `offset`, looking at each only when the two words do not settle it.
  GPUXFER_ANYWHERE void judge(std::size_t offset, std::uint64_t low, std::uint64_t high,
                              Tally& tally) const {
    const Layout::Run run = run_at(offset);
    if (shared && !run.payload && run.bytes >= 16) return;
    const std::uint64_t flip = run.payload ? 0 : ~0ULL;
    if (run.bytes >= 16 && (low ^ flip) == pattern.eight_at(offset) &&
        (high ^ flip) == pattern.eight_at(offset + 8)) {
      return;
    }
    for (unsigned i = 0; i < 16; ++i) {
      judge(offset + i, static_cast<std::uint8_t>((i < 8 ? low : high) >> (8 * (i % 8))), tally);
    }
  }
};

using Expectation = Expected<Pattern>;

// A pointer chase through painted memory: each word loaded picks the cache line of the next load.
struct Chase {
  static constexpr std::size_t line_bytes = 128;
  std::uint64_t state = 0;
  std::uint32_t lines = 0;

  [[nodiscard]] GPUXFER_ANYWHERE std::size_t offset() const {
    return (((state >> 32U) * lines) >> 32U) * line_bytes;
  }
  GPUXFER_ANYWHERE void advance(std::uint64_t loaded) { state = (state * 5) + loaded; }
};

}  // namespace gpuxfer
