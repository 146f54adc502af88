// NCCL, loaded at run time. Its header comes only with the 200 MB library, so the little that
// gpuxfer calls is declared here. Those calls have kept their signatures since NCCL 2.7.
#pragma once

#include <array>
#include <stdexcept>
#include <string>

#include "bench/machine/machine.h"

struct ncclComm;

namespace gpuxfer::nccl {

using Comm = ncclComm*;
using Id = std::array<char, 128>;
enum class Status : int { success = 0, system_error = 2, invalid_usage = 5, remote_error = 6 };
enum class Type : int { float32 = 7 };
enum class Reduction : int { sum = 0, max = 2 };

class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] int code() const { return static_cast<int>(status_); }

 private:
  Status status_;
};

class Library {
 public:
  // Throws std::runtime_error for a file that cannot be loaded, or is no NCCL of 2.7 or later.
  explicit Library(const std::string& name);

  // NCCL opens ports even for ranks in one process, by default on the cluster's network. Call this
  // before its first use. An interface that the environment names is left alone.
  void listen_on_loopback();

  // NCCL copies its configuration files into the environment when it is first used. So the
  // variables are complete only from then on.
  [[nodiscard]] NcclFacts facts() const;

  void check(Status status) const;  // Throws Error.

  Status (*get_unique_id)(Id*);
  Status (*comm_init_rank)(Comm*, int ranks, Id, int rank);
  Status (*comm_destroy)(Comm);
  Status (*comm_abort)(Comm);
  Status (*comm_get_async_error)(Comm, Status*);
  Status (*group_start)();
  Status (*group_end)();
  // Each takes the source and then the destination. A count is of elements.
  Status (*all_reduce)(const void*, void*, std::size_t, Type, Reduction, Comm, cudaStream_t);
  Status (*reduce_scatter)(const void*, void*, std::size_t, Type, Reduction, Comm, cudaStream_t);
  Status (*reduce)(const void*, void*, std::size_t, Type, Reduction, int root, Comm, cudaStream_t);
  Status (*all_gather)(const void*, void*, std::size_t, Type, Comm, cudaStream_t);
  Status (*broadcast)(const void*, void*, std::size_t, Type, int root, Comm, cudaStream_t);
  Status (*send)(const void*, std::size_t, Type, int peer, Comm, cudaStream_t);
  Status (*recv)(void*, std::size_t, Type, int peer, Comm, cudaStream_t);

 private:
  const char* (*get_error_string_)(Status);
  const char* (*get_last_error_)(Comm);  // Null before 2.13.
  std::string version_;
  std::string path_;
  bool chose_interface_ = false;
};

// The one that $GPUXFER_PYTHON_NCCL names, or else the system's. Throws as Library does.
Library usual_library();

}  // namespace gpuxfer::nccl
