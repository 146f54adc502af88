// A case is a mode between given ends at one size, with all that measuring it needs decided.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/machine/machine.h"
#include "bench/modes.h"
#include "bench/plan/geometry.h"

namespace gpuxfer {

// One allocation, made once for the process and shared by the cases in turn.
struct Pool {
  Memory memory = Memory::none;
  const Gpu* gpu = nullptr;  // The owner of device or managed memory.
  std::optional<int> node;   // The NUMA node of host memory.
  auto operator<=>(const Pool&) const = default;
};
using PoolSizes = std::map<Pool, std::size_t>;

struct Buffer {
  Pool pool;
  std::size_t offset = 0;
};

// Bytes on their way from one end to another. A null GPU is the host.
struct Flow {
  const Gpu* source = nullptr;
  const Gpu* destination = nullptr;
  const Gpu* driver = nullptr;  // The GPU whose stream carries the work.
  std::size_t lane = 0;         // Counts the flows of that driver, so that each has its own stream.
  std::size_t far_lane = 0;     // The same for work that the flow leaves to the other GPU.
  Geometry geometry;            // The case's, or its mirror image.
  Buffer from;
  Buffer to;
  std::vector<Buffer> via;  // What the engine needs on the way.
};

// Whether kernels and copies on `from` may reach into the memory of `to`.
struct PeerSetting {
  const Gpu* from;
  const Gpu* to;
  bool enabled;
  [[nodiscard]] PeerSetting opposite() const { return {from, to, !enabled}; }
  auto operator<=>(const PeerSetting&) const = default;
};

// The sizes of the staging pipelines.
constexpr std::size_t chunk_bytes = 2 * MiB;
constexpr std::size_t most_staging_threads = 8;
constexpr std::size_t chunks_per_thread = 2;
constexpr std::size_t peer_staging_chunks = 4;

constexpr std::size_t churned_bytes = 128 * MiB;  // What the kernel beside a copy keeps reading.
constexpr unsigned chase_hops = 512;

struct Case {
  const Mode* mode = nullptr;
  std::string name;
  std::size_t bytes = 0;
  Geometry geometry;
  std::vector<Flow> flows;  // They all run at once.
  std::vector<PeerSetting> peer_settings;
  PoolSizes needs;

  int ranks = 0;       // Of a collective, in all the job's processes. Each flow is one of them.
  int first_rank = 0;  // That of the first flow.

  Clock clock = Clock::gated_events;
  std::size_t warm_ups = 0;  // Untimed operations at the head of each batch.
  std::size_t batch = 1;     // Operations between two readings of the clock.
  std::size_t batches = 1;   // Batches in a sample.

  // The bytes that one operation moves, over all flows. A collective counts its array once.
  [[nodiscard]] std::size_t payload() const {
    if (mode->is_collective()) return bytes;
    return geometry.layout.payload() * flows.size() * mode->traits().legs;
  }

  // What a sample compares with what was sent. Only its last operation is left to be inspected.
  [[nodiscard]] std::size_t verified_bytes() const {
    const bool copies = !mode->traits().lifetime && !mode->by_cpu() &&
                        mode->engine != Engine::chase && mode->engine != Engine::start;
    return copies ? payload() : 0;
  }
};

}  // namespace gpuxfer
