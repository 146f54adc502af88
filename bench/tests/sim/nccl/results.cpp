#include "bench/tests/sim/nccl/results.h"

#include <algorithm>
#include <cstring>

namespace gpuxfer::sim {
namespace {

std::vector<std::byte> bytes_of(const Pieces& pieces) {
  std::vector<std::byte> bytes;
  for (const Piece& piece : pieces) {
    for (std::size_t i = 0; i < piece.bytes; ++i) bytes.push_back(std::byte{piece.at(i)});
  }
  return bytes;
}

Piece literal(std::vector<std::byte> bytes) {
  const std::size_t size = bytes.size();
  return {.bytes = size,
          .kind = Piece::Kind::literal,
          .literal = std::make_shared<std::vector<std::byte>>(std::move(bytes))};
}

bool add_up_as_descriptions(const Pieces& a, const Pieces& b) {
  if (a.size() != 1 || b.size() != 1) return false;
  Sums like_a = a[0].sums.with(a[0].pattern);
  like_a.terms = b[0].sums.terms;
  like_a.weight = b[0].sums.weight;
  return a[0].kind == Piece::Kind::sums && a[0].pattern.mask == 0 && b[0].is(like_a);
}

Pieces reduced(Pieces total, const Pieces& more, nccl::Reduction reduction) {
  const bool adding = reduction == nccl::Reduction::sum;
  if (adding && add_up_as_descriptions(total, more)) {
    total[0].sums.add(more[0].sums);
    return total;
  }
  std::vector<std::byte> bytes = bytes_of(total);
  const std::vector<std::byte> others = bytes_of(more);
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    float a = 0;
    float b = 0;
    std::memcpy(&a, &bytes[at], sizeof a);
    std::memcpy(&b, &others[at], sizeof b);
    a = adding ? a + b : std::max(a, b);
    std::memcpy(&bytes[at], &a, sizeof a);
  }
  return {literal(std::move(bytes))};
}

Pieces part_of(const Pieces& pieces, std::size_t offset, std::size_t bytes, std::size_t whole) {
  Contents held(whole);
  held.write(0, {whole}, pieces);
  return held.read(offset, {bytes});
}

}  // namespace

// The large buffers that NCCL is given hold descriptions, and only small ones literal bytes.
void to_json(nlohmann::json& stored, const Call& call) {
  nlohmann::json pieces = nlohmann::json::array();
  for (const Piece& piece : call.sent) {
    const Sums& sums = piece.sums;
    pieces.push_back({piece.kind, piece.bytes, piece.pattern.seed, piece.pattern.start,
                      piece.pattern.mask, sums.most_a, sums.most_b, sums.terms, sums.weight,
                      piece.literal ? bytes_of({piece}) : std::vector<std::byte>()});
  }
  stored = {call.verb, call.rank, call.bytes, call.peer, call.reduction, pieces};
}

void from_json(const nlohmann::json& stored, Call& call) {
  call = {stored[0], stored[1], stored[2], stored[3], stored[4]};
  for (const nlohmann::json& one : stored[5]) {
    const Piece piece{.bytes = one[1],
                      .kind = one[0],
                      .pattern = {one[2], one[3], one[4]},
                      .sums = {{}, one[5], one[6], one[7], one[8]}};
    call.sent.push_back(piece.kind == Piece::Kind::literal ? literal(one[9]) : piece);
  }
}

Pieces result_of(const Call& mine, const std::vector<Call>& all, int ranks) {
  if (mine.verb == Verb::send) return {};
  if (mine.verb == Verb::recv) {
    const auto match = std::ranges::find_if(all, [&](const Call& other) {
      return other.verb == Verb::send && other.rank == mine.peer && other.peer == mine.rank &&
             other.bytes == mine.bytes;
    });
    if (match == all.end()) throw std::logic_error("an ncclRecv has no ncclSend");
    return match->sent;
  }
  const auto alike = [&](const Call& other) {
    return other.verb == mine.verb && other.bytes == mine.bytes && other.peer == mine.peer;
  };
  if (std::ssize(all) != ranks || !std::ranges::all_of(all, alike))
    throw std::logic_error("the ranks made different calls");
  if (mine.verb == Verb::broadcast) return all.at(mine.peer).sent;
  if (mine.verb == Verb::reduce && mine.rank != mine.peer) return {};
  Pieces result = all[0].sent;
  for (int rank = 1; rank < ranks; ++rank) {
    if (mine.verb == Verb::all_gather) {
      result.insert(result.end(), all[rank].sent.begin(), all[rank].sent.end());
    } else {
      result = reduced(result, all[rank].sent, mine.reduction);
    }
  }
  if (mine.verb != Verb::reduce_scatter) return result;
  return part_of(result, mine.rank * mine.bytes, mine.bytes, ranks * mine.bytes);
}

}  // namespace gpuxfer::sim
