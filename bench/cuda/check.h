#pragma once

#include <cuda_runtime_api.h>

#include <source_location>
#include <stdexcept>
#include <string>

namespace gpuxfer::cuda {

class Error : public std::runtime_error {
 public:
  Error(cudaError_t code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] cudaError_t code() const { return code_; }

 private:
  cudaError_t code_;
};

// Throws an Error that names the status and the line that met it.
void check(cudaError_t status, std::source_location where = std::source_location::current());

}  // namespace gpuxfer::cuda
