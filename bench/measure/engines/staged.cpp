// Pipelines through pinned chunks, in which one chunk fills while another drains.
#include <algorithm>

#include "bench/machine/cpu.h"
#include "bench/machine/os.h"
#include "bench/measure/operation.h"

namespace gpuxfer {
namespace {

class Staged : public Operation {
 public:
  explicit Staged(const FlowContext& context)
      : Operation(context), ring_(context.arena.at(context.flow.via.at(0))) {}

 protected:
  [[nodiscard]] std::size_t chunks() const {
    return round_up(context.c.bytes, chunk_bytes) / chunk_bytes;
  }
  [[nodiscard]] std::size_t length(std::size_t chunk) const {
    return std::min(chunk_bytes, context.c.bytes - (chunk * chunk_bytes));
  }
  [[nodiscard]] std::byte* slot(std::size_t index) const { return ring_ + (index * chunk_bytes); }

  void download(std::size_t chunk, std::byte* slot, const Lane& lane) const {
    cuda::check(cudaMemcpyAsync(slot, from + (chunk * chunk_bytes), length(chunk),
                                cudaMemcpyDeviceToHost, lane.enter()));
  }
  void upload(std::size_t chunk, const std::byte* slot, const Lane& lane) const {
    cuda::check(cudaMemcpyAsync(to + (chunk * chunk_bytes), slot, length(chunk),
                                cudaMemcpyHostToDevice, lane.enter()));
  }

 private:
  std::byte* ring_;
};

// One thread cannot copy pageable memory as fast as the link carries it, so several share the work.
// Each slot has a stream of its own, and waiting for the stream is waiting for the slot.
class HostStaged : public Staged {
 public:
  using Staged::Staged;

  void issue(std::size_t turn) override {
    const std::size_t threads =
        std::min({most_staging_threads, chunks(), static_cast<std::size_t>(os::usable_cpus())});
    const std::size_t slots = threads * chunks_per_thread;
    os::parallel(static_cast<int>(threads), [&](std::size_t thread) {
      // The steps past the last chunk drain the slots.
      for (std::size_t chunk = thread; chunk < chunks() + slots; chunk += threads) {
        std::byte* const memory = slot(chunk % slots);
        const Lane& lane = context.lane(turn + (chunk % slots));
        if (chunk >= slots) lane.synchronize();
        if (context.flow.source == nullptr) {
          if (chunk >= chunks()) continue;
          cpu::copy(memory, from + (chunk * chunk_bytes), length(chunk));
          upload(chunk, memory, lane);
        } else {
          const std::size_t arrived = chunk - slots;
          if (chunk >= slots) cpu::copy(to + (arrived * chunk_bytes), memory, length(arrived));
          if (chunk < chunks()) download(chunk, memory, lane);
        }
      }
    });
  }
};

// Each slot has a stream on both GPUs, and the two take turns with it.
class PeerStaged : public Staged {
 public:
  using Staged::Staged;

  void issue(std::size_t turn) override {
    const std::size_t slots = std::min(peer_staging_chunks, chunks());
    for (std::size_t chunk = 0; chunk < chunks(); ++chunk) {
      const std::size_t index = chunk % slots;
      const Lane& near = source.owner->lane(turn + index);
      const Lane& far = destination.owner->lane(turn + index);
      near.follow(far);
      download(chunk, slot(index), near);
      far.follow(near);
      upload(chunk, slot(index), far);
    }
    for (std::size_t index = 0; index < slots; ++index) {
      context.lane(turn).follow(destination.owner->lane(turn + index));
    }
  }
};

}  // namespace

std::unique_ptr<Operation> make_staged(const FlowContext& context) {
  if (context.mode().engine != Engine::staged) return nullptr;
  if (context.mode().path() == Path::peer) return std::make_unique<PeerStaged>(context);
  return std::make_unique<HostStaged>(context);
}

}  // namespace gpuxfer
