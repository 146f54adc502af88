#include "bench/measure/arena.h"

#include <algorithm>

#include "bench/machine/cpu.h"
#include "bench/machine/os.h"

namespace gpuxfer {
namespace {

// Writing gives each page a frame of its own now, on the chosen node. The threads that write have
// no memory policy, so they run on that node as well.
std::shared_ptr<std::byte> map_written(std::size_t bytes, os::Pages pages) {
  auto memory = os::map_memory(bytes, pages);
  cpu::paint(memory.get(), bytes, {});
  return memory;
}

std::shared_ptr<std::byte> map_registered(std::size_t bytes, os::Pages pages) {
  struct Registered {
    std::shared_ptr<std::byte> memory;
    cuda::Registration registration;  // Undone before the memory goes.
  };
  const auto owner = std::make_shared<Registered>();
  owner->memory = map_written(bytes, pages);
  owner->registration = cuda::register_host(owner->memory.get(), bytes);
  return {owner, owner->memory.get()};
}

}  // namespace

std::shared_ptr<std::byte> allocate(Memory memory, std::size_t bytes) {
  switch (memory) {
    case Memory::pageable:
      return map_written(bytes, os::Pages::any);
    case Memory::registered:
      return map_registered(bytes, os::Pages::small);
    case Memory::huge_pages:
      return map_registered(bytes, os::Pages::huge);
    case Memory::pinned:
      return cuda::allocate_pinned(bytes);
    case Memory::write_combined:
      return cuda::allocate_pinned(bytes, cudaHostAllocWriteCombined);
    case Memory::managed:
      return cuda::allocate_managed(bytes);
    default:
      return cuda::allocate_device(bytes);
  }
}

Arena::Arena(const PoolSizes& pools) {
  os::run_on_node(std::nullopt);
  in_reach_ = os::nodes_in_reach();
  for (const auto& [pool, bytes] : pools) {
    if (pool.gpu != nullptr) cuda::select(pool.gpu->device);
    os::allocate_on_node(pool.node);
    os::run_on_node(place_of(pool.node));
    try {
      pools_[pool] = allocate(pool.memory, bytes);
    } catch (const cuda::Error& error) {
      if (error.code() != cudaErrorMemoryAllocation && error.code() != cudaErrorNotSupported) throw;
      throw Refused(error, pool);
    } catch (const std::bad_alloc& error) {
      throw Refused({cudaErrorMemoryAllocation, error.what()}, pool);
    }
  }
  os::allocate_on_node(std::nullopt);
}

std::byte* Arena::at(const Buffer& buffer) const {
  return buffer.pool.memory == Memory::none ? nullptr
                                            : pools_.at(buffer.pool).get() + buffer.offset;
}

std::optional<int> Arena::real_node(std::optional<int> node) const {
  const auto pool = pools_.find({Memory::pinned, nullptr, node});
  if (pool == pools_.end()) return std::nullopt;
  if (const auto told = os::node_of(pool->second.get())) return told;
  // Where asking is forbidden, so is a policy. Memory then comes from the allocating CPU's node.
  return in_reach_.empty() ? std::nullopt : place_of(node);
}

std::optional<int> Arena::place_of(std::optional<int> node) const {
  const bool reached = !node || in_reach_.empty() || std::ranges::count(in_reach_, *node) > 0;
  return reached ? node : in_reach_.front();
}

}  // namespace gpuxfer
