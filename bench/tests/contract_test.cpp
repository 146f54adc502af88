// What gpuxfer assumes of CUDA. One build runs this on the simulation and another on the real
// runtime, where a test skips itself if the machine has too few GPUs for it.
#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "bench/measure/latch.h"
#include "bench/measure/verify.h"
#include "bench/tests/gpu_test.h"
#include "bench/units.h"

namespace gpuxfer {
namespace {

using Contract = GpuTest<1>;
using PeerContract = GpuTest<2>;

constexpr std::size_t bytes = 64 * KiB;
const Expectation whole{.pattern = {7}, .layout = {bytes}, .span = bytes};

TEST_F(Contract, BytesSurviveARoundTrip) {
  const Lane lane(first);
  const auto memory = cuda::allocate_device(bytes);
  std::vector<int> sent(bytes / sizeof(int));
  std::iota(sent.begin(), sent.end(), 1);
  std::vector<int> received(sent.size());
  cuda::check(cudaMemcpyAsync(memory.get(), sent.data(), bytes, cudaMemcpyDefault, lane.enter()));
  cuda::check(
      cudaMemcpyAsync(received.data(), memory.get(), bytes, cudaMemcpyDefault, lane.enter()));
  lane.synchronize();
  EXPECT_EQ(received, sent);
}

TEST_F(Contract, WorkWaitsBehindAClosedGate) {
  const Station station(first);
  const Lane& lane = station.lane(0);
  const auto host = cuda::allocate_pinned(bytes);
  const auto memory = cuda::allocate_device(bytes);
  paint({host.get()}, bytes, whole.pattern.complement());
  paint({memory.get(), &station}, bytes, whole.pattern);

  const Latch latch;
  auto closed = latch.close();
  cuda::check(kernels::gate(closed.get(), Latch::timeout_seconds, lane.enter()));
  cuda::check(cudaEventRecord(station.start(), lane.enter()));
  cuda::check(
      cudaMemcpyAsync(host.get(), memory.get(), bytes, cudaMemcpyDeviceToHost, lane.enter()));
  cuda::check(cudaEventRecord(station.end(), lane.enter()));
  float milliseconds = 0;
  EXPECT_EQ(cudaEventQuery(station.start()), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamQuery(lane.enter()), cudaErrorNotReady);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess) << "not being ready is no error";
  EXPECT_EQ(inspect({host.get()}, whole).value_or(WrongBytes{}).count, bytes);

  closed.reset();
  lane.synchronize();
  EXPECT_FALSE(latch.timed_out());
  EXPECT_FALSE(inspect({host.get()}, whole));
  cuda::check(cudaEventElapsedTime(&milliseconds, station.start(), station.end()));
  EXPECT_GT(milliseconds, 0);
}

TEST_F(Contract, AStreamWaitsForAnothersEvent) {
  const Station station(first);
  const Latch latch;
  auto closed = latch.close();
  cuda::check(kernels::gate(closed.get(), Latch::timeout_seconds, station.lane(0).enter()));
  station.lane(1).follow(station.lane(0));
  cuda::check(cudaEventRecord(station.end(), station.lane(1).enter()));
  EXPECT_EQ(cudaEventQuery(station.end()), cudaErrorNotReady);
  closed.reset();
  station.lane(1).synchronize();
  EXPECT_EQ(cudaEventQuery(station.end()), cudaSuccess);
}

TEST_F(Contract, APageableCopyWaitsForTheGate) {
  const Lane lane(first);
  const auto memory = cuda::allocate_device(bytes);
  std::vector<std::byte> pageable(bytes);
  const Latch latch;
  const auto closed = latch.close();
  cuda::check(kernels::gate(closed.get(), 0.05, lane.enter()));
  cuda::check(
      cudaMemcpyAsync(pageable.data(), memory.get(), bytes, cudaMemcpyDeviceToHost, lane.enter()));
  EXPECT_TRUE(latch.timed_out());
}

TEST_F(Contract, RunningOutOfMemoryIsReportedOnceAndPasses) {
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 16384 * GiB), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_NE(cuda::allocate_device(bytes), nullptr);
}

TEST_F(Contract, WrongArgumentsAreRefused) {
  const Lane lane(first);
  const auto memory = cuda::allocate_device(bytes);
  const auto other = cuda::allocate_device(bytes);
  EXPECT_EQ(cudaSetDevice(1000), cudaErrorInvalidDevice);
  EXPECT_EQ(
      cudaMemcpy2DAsync(memory.get(), 8, other.get(), 8, 16, 2, cudaMemcpyDefault, lane.enter()),
      cudaErrorInvalidPitchValue);
  const auto untimed = cuda::make_event(cudaEventDisableTiming);
  cuda::check(cudaEventRecord(untimed.get(), lane.enter()));
  lane.synchronize();
  float milliseconds = 0;
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, untimed.get(), untimed.get()),
            cudaErrorInvalidResourceHandle);
}

TEST_F(Contract, AGpuIsNotItsOwnPeer) {
  int can = 1;
  cuda::check(cudaDeviceCanAccessPeer(&can, 0, 0));
  EXPECT_EQ(can, 0);
  EXPECT_EQ(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessUnsupported);
}

// The rules below need two GPUs, so each says where NVIDIA states it.

// cuda_runtime_api.h, at cudaDeviceEnablePeerAccess and cudaDeviceDisablePeerAccess.
TEST_F(PeerContract, PeerAccessIsOneWayAndPersists) {
  int can = 0;
  cuda::check(cudaDeviceCanAccessPeer(&can, 0, 1));
  if (can == 0) GTEST_SKIP() << "these GPUs have no peer access";
  cuda::check(cudaDeviceEnablePeerAccess(1, 0));
  cuda::select(second);
  EXPECT_EQ(cudaDeviceDisablePeerAccess(0), cudaErrorPeerAccessNotEnabled);
  cuda::select(first);
  EXPECT_EQ(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_EQ(cudaDeviceDisablePeerAccess(1), cudaSuccess);
}

// The Programming Guide, "Peer-to-Peer Memory Copy".
TEST_F(PeerContract, APeerCopyWorksWithoutPeerAccess) {
  const Station near(first);
  const auto from = cuda::allocate_device(bytes);
  const Station far(second);
  const auto to = cuda::allocate_device(bytes);
  paint({from.get(), &near}, bytes, whole.pattern);
  cuda::check(cudaMemcpyPeerAsync(to.get(), 1, from.get(), 0, bytes, near.lane(0).enter()));
  near.lane(0).synchronize();
  EXPECT_FALSE(inspect({to.get(), &far}, whole));
}

// The Programming Guide, "Stream and Event Behavior".
TEST_F(PeerContract, StreamsAndEventsBelongToADevice) {
  const Station near(first);
  const Station far(second);
  const auto memory = cuda::allocate_device(bytes);
  cudaStream_t foreign = near.lane(0).enter();
  cuda::select(second);
  EXPECT_NE(kernels::paint(memory.get(), bytes, {}, foreign), cudaSuccess);
  EXPECT_NE(cudaEventRecord(far.start(), foreign), cudaSuccess);

  cuda::check(cudaEventRecord(near.start(), near.lane(0).enter()));
  far.lane(0).follow(near.lane(0));
  cuda::check(cudaEventRecord(far.end(), far.lane(0).enter()));
  far.lane(0).synchronize();
  float milliseconds = 0;
  EXPECT_EQ(cudaEventQuery(near.start()), cudaSuccess);
  EXPECT_NE(cudaEventElapsedTime(&milliseconds, near.start(), far.end()), cudaSuccess);
}

}  // namespace
}  // namespace gpuxfer
