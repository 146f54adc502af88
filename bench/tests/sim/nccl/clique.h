// A simulated communicator's ranks, and how long their calls take on the machine's links.
#pragma once

#include "bench/tests/sim/move.h"
#include "bench/tests/sim/nccl/results.h"
#include "bench/tests/sim/nccl/wire.h"

namespace gpuxfer::sim {

class Clique {
 public:
  // `gpus` are this process's, by rank.
  Clique(const nccl::Id& id, int ranks, const std::map<int, int>& gpus);

  // Carries out one group of this process's calls, and gives the time at which it ends.
  double run(std::vector<Call> calls, double start);

  [[nodiscard]] int ranks() const { return static_cast<int>(places_.size()); }

  nccl::Status trouble = nccl::Status::success;

 private:
  struct Place {
    std::string node;
    int gpu = 0;
  };

  [[nodiscard]] Transfer transfer(int from, int to, double bytes) const;
  [[nodiscard]] bool has_nvls() const;
  [[nodiscard]] bool has_lost_peer_access() const;
  [[nodiscard]] double bytes_out(const Call& call) const;
  [[nodiscard]] int next(int rank) const { return (rank + 1) % ranks(); }
  void land(const Call& call, const Pieces& pieces);
  void write_log() const;

  Wire wire_;
  std::vector<Place> places_;
  std::set<std::pair<int, int>> relies_on_;  // Peer access.
  std::string node_;
  bool alone_;
  double network_gb_per_s_;
};

}  // namespace gpuxfer::sim
