// The calls whose signatures differ between CUDA 12 and 13.
#pragma once

#include <optional>
#include <vector>

#include "bench/cuda/handles.h"

namespace gpuxfer::cuda {

// The first toolkit and driver with cudaMemcpyBatchAsync, as CUDA numbers its versions.
constexpr int batch_copy_version = 12080;

// Moves managed memory to a device, or with none to the host.
inline void prefetch(const std::byte* memory, std::size_t bytes, std::optional<Device> to,
                     cudaStream_t stream) {
#if CUDART_VERSION >= 13000
  const cudaMemLocation location{to ? cudaMemLocationTypeDevice : cudaMemLocationTypeHost,
                                 to ? ordinal(*to) : 0};
  check(cudaMemPrefetchAsync(memory, bytes, location, 0, stream));
#else
  check(cudaMemPrefetchAsync(memory, bytes, to ? ordinal(*to) : cudaCpuDeviceId, stream));
#endif
}

struct Batch {
  std::vector<void*> to;
  std::vector<void*> from;
  std::vector<std::size_t> bytes;
};

inline void copy_batch([[maybe_unused]] Batch& batch, [[maybe_unused]] cudaStream_t stream) {
#if CUDART_VERSION >= 12080
  cudaMemcpyAttributes attributes{};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  std::size_t applies_from = 0;
#endif
#if CUDART_VERSION >= 13000
  check(cudaMemcpyBatchAsync(batch.to.data(), batch.from.data(), batch.bytes.data(),
                             batch.to.size(), &attributes, &applies_from, 1, stream));
#elif CUDART_VERSION >= 12080
  std::size_t failed = 0;
  check(cudaMemcpyBatchAsync(batch.to.data(), batch.from.data(), batch.bytes.data(),
                             batch.to.size(), &attributes, &applies_from, 1, &failed, stream));
#else
  check(cudaErrorNotSupported);
#endif
}

}  // namespace gpuxfer::cuda
