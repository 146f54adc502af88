#include "bench/soak/stock.h"

#include <algorithm>

#include "bench/plan/fit.h"

namespace gpuxfer::soak {
namespace {

constexpr std::size_t usual_slabs = 48;  // About 30 are in use at a time.
constexpr std::size_t slab_step = 2 * MiB;
constexpr std::size_t largest_slab = 2 * GiB;

// A display keeps some room. An integrated GPU's memory is the host's, which keeps far more.
std::size_t share_of(const Gpu& gpu) {
  const std::size_t usable = usable_memory(gpu);
  return gpu.properties.at("integrated") != 0 ? usable / 2 : usable / 10 * 9;
}

}  // namespace

Kit::Kit(const Station& station) {
  const Lane& lane = station.lane(0);
  cudaStream_t stream = lane.enter();
  tally = cuda::allocate_device(sizeof(Tally));
  result = cuda::allocate_pinned(sizeof(Tally));
  done = cuda::make_event(cudaEventDisableTiming);
  for (auto* events : {&began, &ended}) {
    for (cuda::Event& event : *events) event = cuda::make_event(cudaEventDefault);
  }
  const Tally fresh;
  cuda::check(cudaMemcpyAsync(tally.get(), &fresh, sizeof fresh, cudaMemcpyHostToDevice, stream));
  lane.synchronize();
}

Stock::Stock(const Gpu& gpu)
    : gpu_(gpu),
      station_(gpu.device),
      share_(share_of(gpu)),
      slab_bytes_(
          std::clamp(share_ / usual_slabs / slab_step * slab_step, slab_step, largest_slab)) {}

bool Stock::grow() {
  if (refused_ || bytes() + slab_bytes_ > share_) return false;
  cuda::select(gpu_.device);
  try {
    slabs_.push_back(cuda::allocate_device(slab_bytes_));
  } catch (const cuda::Error& error) {
    if (error.code() != cudaErrorMemoryAllocation) throw;
    refused_ = true;
    return false;
  }
  free_.push_back(slabs_.back().get());
  return true;
}

void Stock::leave_room() {
  if (!refused_ || slabs_.empty()) return;
  free_.pop_back();
  slabs_.pop_back();
}

std::byte* Stock::take_slab() {
  std::byte* const slab = free_.front();
  free_.pop_front();
  return slab;
}

std::unique_ptr<Kit> Stock::take_kit() {
  if (kits_.empty()) return std::make_unique<Kit>(station_);
  auto kit = std::move(kits_.back());
  kits_.pop_back();
  return kit;
}

}  // namespace gpuxfer::soak
