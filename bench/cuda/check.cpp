#include "bench/cuda/check.h"

#include <fmt/format.h>

#include <filesystem>

namespace gpuxfer::cuda {

void check(cudaError_t status, std::source_location where) {
  if (status == cudaSuccess) return;
  // CUDA also keeps the error for the thread, where the next kernel launch would find it.
  cudaGetLastError();
  throw Error(status, fmt::format("CUDA error {} ({}) at {}:{}", static_cast<int>(status),
                                  cudaGetErrorString(status),
                                  std::filesystem::path(where.file_name()).filename().string(),
                                  where.line()));
}

}  // namespace gpuxfer::cuda
