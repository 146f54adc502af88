// How the processes of a simulated job reach each other: through the first, by Unix sockets.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <vector>

#include "bench/machine/nccl.h"

namespace gpuxfer::sim {

class Wire {
 public:
  // In the first process. It listens from now on.
  static nccl::Id new_id();

  // Waits for every process.
  Wire(const nccl::Id& id, int process, int processes);
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire();

  // What every process has given, in no particular order. Nothing, once one of them has gone.
  std::optional<nlohmann::json> gather(const nlohmann::json& mine);

 private:
  bool first_;
  std::vector<int> sockets_;
};

}  // namespace gpuxfer::sim
