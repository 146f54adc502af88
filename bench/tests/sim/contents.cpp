#include "bench/tests/sim/contents.h"

#include <algorithm>
#include <tuple>

namespace gpuxfer::sim {
namespace {

bool same_shape(const Layout& a, const Layout& b) {
  return a.width == b.width && a.rows == b.rows && a.slices == b.slices &&
         (a.rows == 1 || a.pitch == b.pitch) && (a.slices == 1 || a.slice_pitch == b.slice_pitch);
}

// The inverse of Layout::offset_of.
std::size_t index_of(const Layout& layout, std::size_t offset) {
  const std::size_t slice = layout.slices == 1 ? 0 : offset / layout.slice_pitch;
  offset -= slice * layout.slice_pitch;
  const std::size_t row = layout.rows == 1 ? 0 : offset / layout.pitch;
  return (((slice * layout.rows) + row) * layout.width) + offset - (row * layout.pitch);
}

// Whether two sets of rows with one pitch lie side by side, as the halos and the cells of an array.
bool side_by_side(std::size_t at, const Layout& a, std::size_t other_at, const Layout& b) {
  if (a.rows == 1 || b.rows == 1 || a.slices > 1 || b.slices > 1 || a.pitch != b.pitch)
    return false;
  const std::size_t apart = ((other_at % a.pitch) + a.pitch - (at % a.pitch)) % a.pitch;
  return apart >= a.width && apart + b.width <= a.pitch;
}

}  // namespace

std::uint8_t Piece::at(std::size_t index) const {
  if (kind == Kind::constant) return pattern.mask;
  const std::size_t offset = gathered.offset_of(skip + index);
  if (kind == Kind::pattern) return pattern.byte_at(offset);
  if (kind == Kind::sums) return sums.with(pattern).byte_at(offset);
  return static_cast<std::uint8_t>(literal->at(pattern.start + offset)) ^ pattern.mask;
}

Piece Piece::slice(std::size_t offset, std::size_t length) const {
  Piece part = *this;
  part.bytes = length;
  (gathered.contiguous() ? part.pattern.start : part.skip) += offset;
  return part;
}

bool Piece::is(const Pattern& other, const Layout& layout) const {
  return kind == Kind::pattern && pattern.seed == other.seed && pattern.start == other.start &&
         pattern.mask == other.mask && skip == 0 &&
         (layout.contiguous() ? gathered.contiguous() : same_shape(gathered, layout));
}

bool Piece::is(const Sums& other) const {
  const auto facts = [](const Sums& of, const Pattern& at) {
    return std::tie(of.most_a, of.terms, of.weight, at.seed, at.start, at.mask);
  };
  return kind == Kind::sums && facts(sums, pattern) == facts(other, other.pattern);
}

// Fresh memory holds rubbish.
Contents::Contents(std::size_t bytes)
    : layers_{{0, {bytes}, {.bytes = bytes, .pattern = {0xBAD}}}} {}

std::size_t Contents::top(std::size_t begin, std::size_t end, std::size_t below) const {
  std::size_t index = below - 1;
  while (layers_.at(index).offset >= end || layers_[index].end() <= begin) --index;
  return index;
}

void Contents::read_run(std::size_t begin, std::size_t end, std::size_t below, Pieces& out) const {
  if (begin >= end) return;
  const std::size_t index = top(begin, end, below);
  const Layer& layer = layers_[index];
  read_run(begin, layer.offset, index, out);
  for (std::size_t at = std::max(begin, layer.offset); at < end;) {
    const Layout::Run run = layer.layout.run_at(at - layer.offset);
    const std::size_t length = std::min(run.bytes, end - at);
    if (run.payload) {
      out.push_back(layer.piece.slice(index_of(layer.layout, at - layer.offset), length));
    } else {
      read_run(at, at + length, index, out);
    }
    at += length;
  }
}

Pieces Contents::read(std::size_t offset, const Layout& layout) const {
  const std::size_t end = offset + layout.extent();
  std::size_t over = top(offset, end, layers_.size());
  while (side_by_side(offset, layout, layers_[over].offset, layers_[over].layout)) {
    over = top(offset, end, over);
  }
  const Layer& layer = layers_[over];
  if (layer.offset == offset && same_shape(layer.layout, layout)) return {layer.piece};
  if (layer.layout.contiguous() && layer.piece.gathered.contiguous() && layer.offset <= offset &&
      end <= layer.end()) {
    Piece piece = layer.piece.slice(offset - layer.offset, layout.payload());
    piece.gathered = layout;
    return {piece};
  }
  Pieces pieces;
  for (std::size_t index = 0; index < layout.payload(); index += layout.width) {
    const std::size_t row = offset + layout.offset_of(index);
    read_run(row, row + layout.width, layers_.size(), pieces);
  }
  return pieces;
}

void Contents::add(const Layer& layer) {
  const std::size_t end = layer.end();
  std::erase_if(layers_, [&](const Layer& old) {
    if (layer.layout.contiguous()) return layer.offset <= old.offset && old.end() <= end;
    return old.offset == layer.offset && same_shape(old.layout, layer.layout);
  });
  layers_.push_back(layer);
}

void Contents::write(std::size_t offset, const Layout& layout, const Pieces& pieces) {
  if (pieces.size() == 1 && pieces[0].bytes == layout.payload()) {
    add({offset, layout, pieces[0]});
    return;
  }
  std::size_t index = 0;
  for (const Piece& piece : pieces) {
    for (std::size_t done = 0; done < piece.bytes;) {
      const std::size_t length =
          std::min(piece.bytes - done, layout.width - (index % layout.width));
      add({offset + layout.offset_of(index), {length}, piece.slice(done, length)});
      done += length;
      index += length;
    }
  }
}

void Contents::flip(std::size_t offset, unsigned bit) {
  const auto value = static_cast<std::uint8_t>(read(offset, {1}).front().at(0) ^ (1U << bit));
  add({offset, {1}, {.bytes = 1, .kind = Piece::Kind::constant, .pattern = {.mask = value}}});
}

Tally Contents::inspect(std::size_t offset, const Expectation& expected) const {
  const Tally tally{.seed = expected.pattern.seed};
  if (expected.shared) {
    const Pieces found = read(offset + expected.lead, expected.layout);
    if (found.size() == 1 && found[0].is(expected.pattern.from(expected.lead), expected.layout)) {
      return tally;
    }
  }
  // A shortcut for the right rows lying straight over the right guards.
  const std::size_t index = top(offset, offset + expected.span, layers_.size());
  if (const Layer& layer = layers_[index];
      index > 0 && !expected.layout.contiguous() && layer.offset == offset + expected.lead &&
      same_shape(layer.layout, expected.layout) &&
      layer.piece.is(expected.pattern.from(expected.lead), expected.layout)) {
    Pieces beneath;
    read_run(offset, offset + expected.span, index, beneath);
    if (beneath.size() == 1 && beneath[0].is(expected.pattern.complement())) return tally;
  }
  return inspect_each_run(offset, expected);
}

Tally Contents::inspect(std::size_t offset, const Expected<Sums>& expected) const {
  return inspect_each_run(offset, expected);
}

template <class Bytes>
Tally Contents::inspect_each_run(std::size_t offset, const Expected<Bytes>& expected) const {
  Tally tally{.seed = seed_of(expected.pattern)};
  for (std::size_t at = 0; at < expected.span;) {
    const Layout::Run run = expected.run_at(at);
    const Bytes wanted = run.payload ? expected.pattern : expected.pattern.complement();
    for (const Piece& piece : read(offset + at, {std::min(run.bytes, expected.span - at)})) {
      if (!piece.is(wanted.from(at)) && (run.payload || !expected.shared)) {
        for (std::size_t i = 0; i < piece.bytes; ++i) expected.judge(at + i, piece.at(i), tally);
      }
      at += piece.bytes;
    }
  }
  return tally;
}

}  // namespace gpuxfer::sim
