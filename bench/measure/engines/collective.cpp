// One rank's part in an NCCL collective: out of place, on floats, with rank 0 as the root.
#include "bench/measure/operation.h"

namespace gpuxfer {
namespace {

constexpr int root = 0;
constexpr nccl::Type floats = nccl::Type::float32;
constexpr nccl::Reduction sum = nccl::Reduction::sum;

// Where the payload of a span lies in a pattern, as Operation::pattern_with has it.
constexpr std::size_t payload_start = 2 * guard_bytes;

class CollectiveRank : public Operation {
 public:
  explicit CollectiveRank(const FlowContext& context)
      : Operation(context),
        kind_(context.mode().collective),
        ranks_(context.c.ranks),
        rank_(context.c.first_rank + static_cast<int>(&context.flow - context.c.flows.data())),
        whole_(context.c.bytes),
        part_(whole_ / ranks_) {}

  void prepare() override {
    const std::size_t span = context.c.geometry.span();
    if (reduces()) {
      paint_sums({from, source.owner}, whole_,
                 Sums::of_rank(context.seed, rank_, ranks_).from(payload_start));
      paint_sums(destination, span, expected_sums().pattern.complement());
      return;
    }
    paint_what_is_sent();
    paint(destination, span, expected_copy().pattern.complement());
  }

  // One thread drives all the GPUs of a process, so their calls must form one group.
  void issue(std::size_t turn) override {
    const nccl::Library& nccl = context.communicator->library();
    if (&context.flow == &context.c.flows.front()) nccl.check(nccl.group_start());
    nccl.check(
        call(nccl, context.communicator->of(context.flow.driver), context.lane(turn).enter()));
    if (&context.flow == &context.c.flows.back()) nccl.check(nccl.group_end());
  }

  std::optional<WrongBytes> verify() override {
    return reduces() ? inspect_sums(destination, expected_sums())
                     : inspect(destination, expected_copy());
  }

 private:
  [[nodiscard]] bool reduces() const {
    return kind_ == Collective::all_reduce || kind_ == Collective::reduce_scatter ||
           kind_ == Collective::reduce;
  }

  [[nodiscard]] int next() const { return (rank_ + 1) % ranks_; }

  // What that rank must end up with. No array is long enough to reach another rank's stretch.
  [[nodiscard]] Pattern bound_for(int rank) const {
    const bool alike = kind_ == Collective::all_gather || kind_ == Collective::broadcast;
    return {context.seed + (alike ? 0 : static_cast<std::uint64_t>(rank) << 40U), payload_start};
  }

  void paint_what_is_sent() const {
    if (kind_ == Collective::all_to_all) {
      for (int peer = 0; peer < ranks_; ++peer)
        paint({from + (peer * part_), source.owner}, part_, bound_for(peer).from(rank_ * part_));
    } else if (kind_ == Collective::all_gather) {
      paint({from, source.owner}, part_, bound_for(rank_).from(rank_ * part_));
    } else {
      // Only the root's array may arrive in a broadcast.
      const bool unused = kind_ == Collective::broadcast && rank_ != root;
      paint({from, source.owner}, whole_, bound_for(next()).masked(unused ? 0x55 : 0));
    }
  }

  [[nodiscard]] Expectation expected_copy() const {
    return {{bound_for(rank_).seed, guard_bytes}, {whole_}, guard_bytes, context.c.geometry.span()};
  }

  // A rank that receives less than the whole array must leave the rest of its buffer alone.
  [[nodiscard]] Expected<Sums> expected_sums() const {
    const bool scattered = kind_ == Collective::reduce_scatter;
    std::size_t bytes = scattered ? part_ : whole_;
    if (kind_ == Collective::reduce && rank_ != root) bytes = 0;
    const std::size_t start = guard_bytes + (scattered ? rank_ * part_ : 0);
    return {Sums::of_all(context.seed, ranks_).from(start),
            {bytes},
            guard_bytes,
            context.c.geometry.span()};
  }

  nccl::Status call(const nccl::Library& nccl, nccl::Comm comm, cudaStream_t stream) const {
    const std::size_t all = whole_ / sizeof(float);
    const std::size_t each = part_ / sizeof(float);
    switch (kind_) {
      case Collective::all_reduce:
        return nccl.all_reduce(from, to, all, floats, sum, comm, stream);
      case Collective::all_gather:
        return nccl.all_gather(from, to, each, floats, comm, stream);
      case Collective::reduce_scatter:
        return nccl.reduce_scatter(from, to, each, floats, sum, comm, stream);
      case Collective::broadcast:
        return nccl.broadcast(from, to, all, floats, root, comm, stream);
      case Collective::reduce:
        return nccl.reduce(from, to, all, floats, sum, root, comm, stream);
      case Collective::send_recv:
        nccl.check(nccl.send(from, all, floats, next(), comm, stream));
        return nccl.recv(to, all, floats, (rank_ + ranks_ - 1) % ranks_, comm, stream);
      case Collective::all_to_all:
        for (int peer = 0; peer < ranks_; ++peer) {
          nccl.check(nccl.send(from + (peer * part_), each, floats, peer, comm, stream));
          nccl.check(nccl.recv(to + (peer * part_), each, floats, peer, comm, stream));
        }
        break;
      case Collective::none:
        break;
    }
    return nccl::Status::success;
  }

  Collective kind_;
  int ranks_;
  int rank_;
  std::size_t whole_;
  std::size_t part_;
};

}  // namespace

std::unique_ptr<Operation> make_collective(const FlowContext& context) {
  return context.mode().is_collective() ? std::make_unique<CollectiveRank>(context) : nullptr;
}

}  // namespace gpuxfer
