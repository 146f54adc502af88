// What the kernel files share.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "kernels/kernels.h"

namespace gpuxfer::kernels {

using Vector = ulonglong2;  // The widest load and store that every architecture has.
constexpr unsigned block_threads = 256;

__device__ inline std::size_t thread_index() {
  return (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
}

__device__ inline std::size_t thread_count() { return std::size_t{gridDim.x} * blockDim.x; }

// A grid may have 2^31 - 1 blocks, which at one vector a thread covers 8 TiB.
inline unsigned blocks_for(std::size_t items, std::size_t per_block = block_threads) {
  return static_cast<unsigned>(std::max<std::size_t>(1, (items + per_block - 1) / per_block));
}

// Asking for a kernel's attributes loads it.
template <class... Kernels>
cudaError_t load_all(cudaFuncAttributes& attributes, Kernels*... kernels) {
  for (const void* kernel : {reinterpret_cast<const void*>(kernels)...}) {
    if (const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel)) return status;
  }
  return cudaSuccess;
}

cudaError_t load_copies(cudaFuncAttributes& attributes);
cudaError_t load_heat(cudaFuncAttributes& attributes);
cudaError_t load_patterns(cudaFuncAttributes& attributes);
cudaError_t load_spinners(cudaFuncAttributes& attributes);

}  // namespace gpuxfer::kernels
