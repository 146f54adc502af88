#pragma once

#include "bench/measure/station.h"
#include "kernels/kernels.h"

namespace gpuxfer {

// The host's side of a spinning kernel.
class Latch {
 public:
  static constexpr double timeout_seconds = 1;

  Latch() : memory_(cuda::allocate_pinned(sizeof(kernels::Latch))) {}

  // A closed latch. It opens when it goes out of scope, so no error path leaves a kernel spinning.
  struct Open {
    void operator()(kernels::Latch* latch) const { latch->released = 1; }
  };
  using Closed = std::unique_ptr<kernels::Latch, Open>;

  [[nodiscard]] Closed close() const {
    flags()->released = 0;
    flags()->timed_out = 0;
    return Closed(flags());
  }

  [[nodiscard]] bool timed_out() const { return flags()->timed_out != 0; }

 private:
  [[nodiscard]] kernels::Latch* flags() const {
    return reinterpret_cast<kernels::Latch*>(memory_.get());
  }

  cuda::PinnedMemory memory_;
};

}  // namespace gpuxfer
