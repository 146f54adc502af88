// What NCCL's calls compute.
#pragma once

#include <nlohmann/json.hpp>

#include "bench/machine/nccl.h"
#include "bench/tests/sim/contents.h"

namespace gpuxfer::sim {

enum class Verb { all_reduce, reduce_scatter, reduce, all_gather, broadcast, send, recv };

// One rank's call.
struct Call {
  Verb verb = Verb::all_reduce;
  int rank = 0;
  std::size_t bytes = 0;  // NCCL's count: one rank's part, where the array has parts.
  int peer = 0;           // Or the root.
  nccl::Reduction reduction = nccl::Reduction::sum;
  Pieces sent;

  // These do not reach other processes.
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  cudaStream_t stream = nullptr;
};

void to_json(nlohmann::json& stored, const Call& call);
void from_json(const nlohmann::json& stored, Call& call);

// What arrives for `mine`, given every rank's calls of one group in the order of the ranks. Throws
// std::logic_error if they do not fit together, where NCCL would hang.
Pieces result_of(const Call& mine, const std::vector<Call>& all, int ranks);

}  // namespace gpuxfer::sim
