// Kernels that move bytes from one buffer to another.
#include "kernels/launch.cuh"

namespace gpuxfer::kernels {
namespace {

constexpr unsigned remote_threads = 512;
constexpr unsigned remote_loads_in_flight = 8;

__device__ void copy_tail(std::byte* to, const std::byte* from, std::size_t bytes,
                          std::uint8_t mask) {
  const std::size_t at = bytes - (bytes % sizeof(Vector)) + thread_index();
  if (at < bytes) to[at] = static_cast<std::byte>(static_cast<std::uint8_t>(from[at]) ^ mask);
}

// One vector a thread and no loop beats unrolled loops and bulk copies within HBM.
__global__ void local_kernel(std::byte* __restrict__ to, const std::byte* __restrict__ from,
                             std::size_t bytes) {
  const std::size_t i = thread_index();
  if (i < bytes / sizeof(Vector)) {
    reinterpret_cast<Vector*>(to)[i] = reinterpret_cast<const Vector*>(from)[i];
  }
  copy_tail(to, from, bytes, 0);
}

// A link's round trip is long, so each thread keeps several loads in flight. The grid stays small
// enough for a second copy to run beside it.
__global__ void __launch_bounds__(remote_threads)
    remote_kernel(std::byte* __restrict__ to, const std::byte* __restrict__ from, std::size_t bytes,
                  std::uint8_t mask) {
  const std::size_t vectors = bytes / sizeof(Vector);
  const std::size_t stride = thread_count();
  const std::uint64_t flip = mask * 0x0101010101010101ULL;
  for (std::size_t i = thread_index(); i < vectors; i += stride * remote_loads_in_flight) {
    Vector held[remote_loads_in_flight];
#pragma unroll
    for (unsigned k = 0; k < remote_loads_in_flight; ++k) {
      const std::size_t at = i + (k * stride);
      if (at < vectors) held[k] = reinterpret_cast<const Vector*>(from)[at];
    }
#pragma unroll
    for (unsigned k = 0; k < remote_loads_in_flight; ++k) {
      const std::size_t at = i + (k * stride);
      if (at < vectors) reinterpret_cast<Vector*>(to)[at] = {held[k].x ^ flip, held[k].y ^ flip};
    }
  }
  copy_tail(to, from, bytes, mask);
}

template <bool gather>
__global__ void rows_kernel(std::byte* __restrict__ to, const std::byte* __restrict__ from,
                            Layout layout) {
  const std::size_t packed = thread_index() * sizeof(std::uint64_t);
  if (packed >= layout.payload()) return;
  const std::size_t spread = layout.offset_of(packed);
  *reinterpret_cast<std::uint64_t*>(to + (gather ? packed : spread)) =
      *reinterpret_cast<const std::uint64_t*>(from + (gather ? spread : packed));
}

template <bool gather>
cudaError_t move_rows(std::byte* to, const std::byte* from, Layout layout, cudaStream_t stream) {
  const unsigned blocks = blocks_for(layout.payload() / sizeof(std::uint64_t));
  rows_kernel<gather><<<blocks, block_threads, 0, stream>>>(to, from, layout);
  return cudaGetLastError();
}

}  // namespace

cudaError_t load_copies(cudaFuncAttributes& attributes) {
  return load_all(attributes, local_kernel, remote_kernel, rows_kernel<true>, rows_kernel<false>);
}

cudaError_t copy_local(std::byte* to, const std::byte* from, std::size_t bytes,
                       cudaStream_t stream) {
  local_kernel<<<blocks_for(bytes / sizeof(Vector)), block_threads, 0, stream>>>(to, from, bytes);
  return cudaGetLastError();
}

cudaError_t copy_remote(std::byte* to, const std::byte* from, std::size_t bytes, std::uint8_t mask,
                        int blocks, cudaStream_t stream) {
  const unsigned grid =
      std::min<unsigned>(blocks, blocks_for(bytes / sizeof(Vector), remote_threads));
  remote_kernel<<<grid, remote_threads, 0, stream>>>(to, from, bytes, mask);
  return cudaGetLastError();
}

cudaError_t pack(std::byte* to, const std::byte* from, Layout layout, cudaStream_t stream) {
  return move_rows<true>(to, from, layout, stream);
}

cudaError_t unpack(std::byte* to, const std::byte* from, Layout layout, cudaStream_t stream) {
  return move_rows<false>(to, from, layout, stream);
}

}  // namespace gpuxfer::kernels
