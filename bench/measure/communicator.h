// The ranks that run collectives together: this process's GPUs, and those of the job's others.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "bench/machine/nccl.h"
#include "bench/measure/station.h"
#include "bench/plan/request.h"

namespace gpuxfer {

// All but `abort` throw nccl::Error and cuda::Error, and must be called in every process alike.
class Communicator {
 public:
  Communicator(nccl::Library library, std::vector<const Gpu*> gpus, Job job);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() = default;

  void join();  // Waits for every rank.
  [[nodiscard]] bool started() const { return !ranks_.empty(); }
  void leave();

  // Ends what is running, so that no kernel stays on a GPU. Any thread may call it. It returns
  // within a few seconds even if NCCL does not, and the communicator is then of no more use.
  void abort();

  [[nodiscard]] const nccl::Library& library() const { return library_; }
  [[nodiscard]] nccl::Comm of(const Gpu* gpu) const;

  // Makes later work in these lanes, one for each GPU, wait until every rank has come this far.
  void line_up(const std::vector<const Lane*>& lanes) const;

  // In place of Lane::synchronize, which would wait for ever after a network error.
  void wait(const Lane& lane);

  // The largest that any process gives.
  float most(float mine);

 private:
  struct Rank {
    const Gpu* gpu;
    Lane lane;
    cuda::DeviceMemory word;
    nccl::Comm comm = nullptr;
  };

  nccl::Library library_;
  std::vector<const Gpu*> gpus_;
  Job job_;
  std::vector<Rank> ranks_;
  std::timed_mutex mutex_;  // An abort frees what `wait` looks at.
  std::atomic<bool> joined_ = false;
};

}  // namespace gpuxfer
