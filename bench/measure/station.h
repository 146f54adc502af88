#pragma once

#include <map>
#include <vector>

#include "bench/machine/machine.h"
#include "kernels/pattern.h"

namespace gpuxfer {

// A stream, with an event through which other streams wait for it.
class Lane {
 public:
  explicit Lane(cuda::Device device);

  // Makes the stream's device current, as every launch into it needs.
  [[nodiscard]] cudaStream_t enter() const;

  // Makes later work here wait for what is in `other` now. This works across devices.
  void follow(const Lane& other) const;

  void synchronize() const;

 private:
  cuda::Device device_;
  cuda::Stream stream_;
  cuda::Event mark_;
};

// What each GPU keeps for the whole process.
class Station {
 public:
  explicit Station(cuda::Device device);

  // Streams come in blocks of 16 whose latency differs by 7%, and differently in each process.
  // Eight steps of this length visit every block and every hardware queue.
  static constexpr std::size_t turn_step = 9;

  [[nodiscard]] const Lane& lane(std::size_t turn) const { return lanes_[turn % lanes_.size()]; }

  [[nodiscard]] cudaEvent_t start() const { return start_.get(); }
  [[nodiscard]] cudaEvent_t end() const { return end_.get(); }

  // Device memory in which kernels leave their findings. Both calls wait until they are done.
  [[nodiscard]] Tally* reset_tally() const;
  [[nodiscard]] Tally read_tally() const;

 private:
  std::vector<Lane> lanes_;
  cuda::Event start_;
  cuda::Event end_;
  cuda::DeviceMemory tally_;
};

using Stations = std::map<const Gpu*, Station>;

}  // namespace gpuxfer
