// The simulation's descriptions of memory, against plain bytes.
#include "bench/tests/sim/contents.h"

#include <gtest/gtest.h>

#include <random>

namespace gpuxfer::sim {
namespace {

TEST(Contents, AgreeWithPlainBytesAfterRandomCopies) {
  constexpr std::size_t size = 2048;
  std::mt19937_64 random(7);
  Contents contents(size);
  std::vector<std::uint8_t> plain(size);
  const Pattern pattern{.seed = 3};
  for (int step = 0; step < 600; ++step) {
    if (step % 20 == 0) {
      contents.write(0, {size}, {{.bytes = size, .pattern = pattern}});
      for (std::size_t at = 0; at < size; ++at) plain[at] = pattern.byte_at(at);
    }
    const std::size_t width = 1 + (random() % 3 * 7);
    const std::size_t rows = 1 + (random() % 4);
    const Layout rowed{width, rows, 20, 1 + (random() % 2), 100};
    const Layout from = random() % 3 == 0 ? Layout{rowed.payload()} : rowed;
    const Layout to = random() % 3 == 0 ? Layout{rowed.payload()} : rowed;
    const std::size_t source = random() % 10 * 50;
    const std::size_t destination = random() % 10 * 50;

    contents.write(destination, to, contents.read(source, from));
    const std::vector before = plain;
    for (std::size_t i = 0; i < to.payload(); ++i)
      plain[destination + to.offset_of(i)] = before[source + from.offset_of(i)];

    std::vector<std::uint8_t> described;
    for (const Piece& piece : contents.read(0, {size})) {
      for (std::size_t i = 0; i < piece.bytes; ++i) described.push_back(piece.at(i));
    }
    ASSERT_EQ(described, plain) << "step " << step;
  }
}

}  // namespace
}  // namespace gpuxfer::sim
