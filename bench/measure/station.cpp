#include "bench/measure/station.h"

namespace gpuxfer {
namespace {

constexpr std::size_t lanes_per_gpu = 64;

}  // namespace

Lane::Lane(cuda::Device device) : device_(device) {
  cuda::select(device);
  stream_ = cuda::make_stream();
  mark_ = cuda::make_event(cudaEventDisableTiming);
}

cudaStream_t Lane::enter() const {
  cuda::select(device_);
  return stream_.get();
}

void Lane::follow(const Lane& other) const {
  if (&other == this) return;
  cuda::check(cudaEventRecord(other.mark_.get(), other.enter()));
  cuda::check(cudaStreamWaitEvent(enter(), other.mark_.get(), 0));
}

void Lane::synchronize() const { cuda::check(cudaStreamSynchronize(stream_.get())); }

Station::Station(cuda::Device device) {
  for (std::size_t i = 0; i < lanes_per_gpu; ++i) lanes_.emplace_back(device);
  start_ = cuda::make_event(cudaEventDefault);
  end_ = cuda::make_event(cudaEventDefault);
  tally_ = cuda::allocate_device(sizeof(Tally));
}

Tally* Station::reset_tally() const {
  const Tally fresh;
  cuda::check(
      cudaMemcpyAsync(tally_.get(), &fresh, sizeof fresh, cudaMemcpyHostToDevice, lane(0).enter()));
  lane(0).synchronize();
  return reinterpret_cast<Tally*>(tally_.get());
}

Tally Station::read_tally() const {
  Tally tally;
  cuda::check(
      cudaMemcpyAsync(&tally, tally_.get(), sizeof tally, cudaMemcpyDeviceToHost, lane(0).enter()));
  lane(0).synchronize();
  return tally;
}

}  // namespace gpuxfer
