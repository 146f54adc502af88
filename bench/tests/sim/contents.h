// What simulated memory holds. It is kept as descriptions ("this pattern, from here on") and not as
// bytes, so that copying gigabytes costs nothing and every byte still has an exact value.
#pragma once

#include <memory>
#include <vector>

#include "kernels/sums.h"

namespace gpuxfer::sim {

struct Piece {
  enum class Kind { pattern, constant, literal, sums };

  std::size_t bytes = 0;
  Kind kind = Kind::pattern;
  Pattern pattern;  // Its mask applies to every kind, and is the value of a constant.
  std::shared_ptr<const std::vector<std::byte>> literal;
  Layout gathered;  // When the bytes were picked out of rows, which ones.
  std::size_t skip = 0;
  Sums sums;  // For that kind. Its own pattern is unused.

  [[nodiscard]] std::uint8_t at(std::size_t index) const;
  [[nodiscard]] Piece slice(std::size_t offset, std::size_t length) const;
  // Whether this is known to equal the pattern as `layout` picks from it, without looking at bytes.
  [[nodiscard]] bool is(const Pattern& other, const Layout& layout = {}) const;
  [[nodiscard]] bool is(const Sums& other) const;
};

// A payload's bytes, in order.
using Pieces = std::vector<Piece>;

class Contents {
 public:
  explicit Contents(std::size_t bytes);

  [[nodiscard]] Pieces read(std::size_t offset, const Layout& layout) const;
  void write(std::size_t offset, const Layout& layout, const Pieces& pieces);
  void flip(std::size_t offset, unsigned bit);
  [[nodiscard]] Tally inspect(std::size_t offset, const Expectation& expected) const;
  [[nodiscard]] Tally inspect(std::size_t offset, const Expected<Sums>& expected) const;

 private:
  template <class Bytes>
  [[nodiscard]] Tally inspect_each_run(std::size_t offset, const Expected<Bytes>& expected) const;

  // Later layers lie over earlier ones.
  struct Layer {
    std::size_t offset;
    Layout layout;
    Piece piece;
    [[nodiscard]] std::size_t end() const { return offset + layout.extent(); }
  };

  [[nodiscard]] std::size_t top(std::size_t begin, std::size_t end, std::size_t below) const;
  void read_run(std::size_t begin, std::size_t end, std::size_t below, Pieces& out) const;
  void add(const Layer& layer);

  std::vector<Layer> layers_;
};

}  // namespace gpuxfer::sim
