#include "kernels/launch.cuh"

namespace gpuxfer::kernels {

std::vector<int> architectures() {
  std::vector<int> built{__CUDA_ARCH_LIST__};
  for (int& architecture : built) architecture /= 10;
  return built;
}

cudaError_t load(bool& compiled_from_ptx) {
  cudaFuncAttributes attributes{};
  for (const auto load_file : {load_copies, load_heat, load_patterns, load_spinners}) {
    if (const cudaError_t status = load_file(attributes)) return status;
  }
  // The build makes each architecture's machine code from its own PTX, so the two versions differ
  // only when the driver compiled it.
  compiled_from_ptx = attributes.binaryVersion != attributes.ptxVersion;
  return cudaSuccess;
}

}  // namespace gpuxfer::kernels
