// What a soak's batches borrow from a GPU, and give back once they are verified.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "bench/measure/station.h"

namespace gpuxfer::soak {

// All that one batch needs of a GPU besides its buffers.
struct Kit {
  explicit Kit(const Station& station);

  cuda::DeviceMemory tally;   // It is never reset, because the first wrong byte ends the soak.
  cuda::PinnedMemory result;  // A copy of the tally.
  cuda::Event done;
  std::array<cuda::Event, 2> began;  // For each hop.
  std::array<cuda::Event, 2> ended;
};

class Stock {
 public:
  explicit Stock(const Gpu& gpu);

  // Adds a slab, unless the GPU has given all that it should or can.
  bool grow();
  void leave_room();  // After a refusal, for what CUDA and the kits still have to allocate.

  [[nodiscard]] const Station& station() const { return station_; }
  [[nodiscard]] std::size_t slab_bytes() const { return slab_bytes_; }
  [[nodiscard]] std::size_t bytes() const { return slabs_.size() * slab_bytes_; }
  [[nodiscard]] std::size_t free_slabs() const { return free_.size(); }

  // The slab that has waited longest, so that the buffers move through all of them.
  std::byte* take_slab();
  void give_back(std::byte* slab) { free_.push_back(slab); }

  std::unique_ptr<Kit> take_kit();
  void give_back(std::unique_ptr<Kit> kit) { kits_.push_back(std::move(kit)); }

 private:
  const Gpu& gpu_;
  Station station_;
  std::size_t share_;
  std::size_t slab_bytes_;
  bool refused_ = false;
  std::vector<cuda::DeviceMemory> slabs_;
  std::deque<std::byte*> free_;
  std::vector<std::unique_ptr<Kit>> kits_;
};

using Stocks = std::map<const Gpu*, Stock>;

}  // namespace gpuxfer::soak
