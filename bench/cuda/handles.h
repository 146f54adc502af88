// Owners of CUDA's handles.
#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

#include "bench/cuda/check.h"

namespace gpuxfer::cuda {

// CUDA's ordinal, which CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER change. Names never use it.
enum class Device : int {};

inline int ordinal(Device device) { return static_cast<int>(device); }
inline void select(Device device) { check(cudaSetDevice(ordinal(device))); }

inline int attribute(Device device, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, ordinal(device)));
  return value;
}

template <auto destroy>
struct Deleter {
  template <class T>
  void operator()(T* handle) const {
    // After a failure there is nothing to do but keep it from the next call's status.
    if (destroy(handle) != cudaSuccess) cudaGetLastError();
  }
};

template <class Handle, auto destroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Deleter<destroy>>;

using Stream = Owner<cudaStream_t, cudaStreamDestroy>;
using Event = Owner<cudaEvent_t, cudaEventDestroy>;
using Graph = Owner<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;
using DeviceMemory = Owner<std::byte*, cudaFree>;
using PinnedMemory = Owner<std::byte*, cudaFreeHost>;
using Registration = Owner<std::byte*, cudaHostUnregister>;

// Streams, events and device memory belong to the device that is current.

inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Stream(stream);
}

inline Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags));
  return Event(event);
}

inline DeviceMemory allocate_device(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return DeviceMemory(static_cast<std::byte*>(memory));
}

inline DeviceMemory allocate_managed(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal));
  return DeviceMemory(static_cast<std::byte*>(memory));
}

inline PinnedMemory allocate_pinned(std::size_t bytes, unsigned flags = 0) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, flags | cudaHostAllocPortable | cudaHostAllocMapped));
  return PinnedMemory(static_cast<std::byte*>(memory));
}

inline Registration register_host(std::byte* memory, std::size_t bytes) {
  check(cudaHostRegister(memory, bytes, cudaHostRegisterPortable));
  return Registration(memory);
}

}  // namespace gpuxfer::cuda
