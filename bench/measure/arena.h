#pragma once

#include <map>
#include <memory>

#include "bench/plan/case.h"

namespace gpuxfer {

// The machine would not give a pool, for lack of memory or of support.
class Refused : public cuda::Error {
 public:
  Refused(const cuda::Error& error, Pool refused) : cuda::Error(error), pool(refused) {}
  Pool pool;
};

// Memory of the pool's kind. Device memory comes from the current device.
std::shared_ptr<std::byte> allocate(Memory memory, std::size_t bytes);

// Every pool of a plan, allocated once.
class Arena {
 public:
  explicit Arena(const PoolSizes& pools);  // Throws Refused.

  [[nodiscard]] std::byte* at(const Buffer& buffer) const;

  // The NUMA node on which the pinned memory that was asked of `node` really lies.
  [[nodiscard]] std::optional<int> real_node(std::optional<int> node) const;

 private:
  // That node, or another where a job is confined to others.
  [[nodiscard]] std::optional<int> place_of(std::optional<int> node) const;

  std::vector<int> in_reach_;
  std::map<Pool, std::shared_ptr<std::byte>> pools_;
};

}  // namespace gpuxfer
