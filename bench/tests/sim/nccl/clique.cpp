#include "bench/tests/sim/nccl/clique.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "bench/machine/os.h"
#include "bench/tests/sim/network.h"

namespace gpuxfer::sim {
namespace {

// With 378 GB/s for a plain copy, these give what public logs of H100 nodes show: 367 by ring, and
// with NVLS 478 on 8 GPUs and no gain on 4.
constexpr double ring_share = 0.97;
constexpr double nvls_share = 0.81;
constexpr double launch_seconds = 6e-6;
constexpr double seconds_per_rank = 1.5e-6;

// On one machine, processes play different nodes by their names.
std::string own_node() {
  for (const char* variable : {"NODE_NAME", "NCCL_HOSTID", "SLURMD_NODENAME"}) {
    if (const auto name = os::environment(variable)) return *name;
  }
  return "";
}

}  // namespace

Clique::Clique(const nccl::Id& id, int ranks, const std::map<int, int>& gpus)
    : wire_(id, gpus.begin()->first / static_cast<int>(gpus.size()),
            ranks / static_cast<int>(gpus.size())),
      places_(ranks),
      node_(own_node()),
      alone_(std::ssize(gpus) == ranks),
      network_gb_per_s_(transport().gb_per_s) {
  const auto all = wire_.gather({node_, gpus});
  if (!all) {
    trouble = nccl::Status::remote_error;
    return;
  }
  for (const nlohmann::json& process : *all) {
    for (const auto& [rank, gpu] : process[1].get<std::map<int, int>>())
      places_.at(rank) = {process[0], gpu};
  }
  // p2pMap in src/transport/p2p.cc enables it once, for each connection within a process.
  for (const auto& [rank, gpu] : gpus) {
    const auto to = gpus.find(next(rank));
    if (to == gpus.end() || to->second == gpu || !transfer(rank, to->first, 0).direct) continue;
    relies_on_.insert({{gpu, to->second}, {to->second, gpu}});
  }
  world().peer_access.insert(relies_on_.begin(), relies_on_.end());
  write_log();
}

// From 2.23 on, with cuMem, NCCL has mappings of its own.
bool Clique::has_lost_peer_access() const {
  const World& w = world();
  const bool own_mappings = w.nccl.version >= 22300 && os::environment("NCCL_CUMEM_ENABLE") != "0";
  return !own_mappings && !std::ranges::includes(w.peer_access, relies_on_);
}

Transfer Clique::transfer(int from, int to, double bytes) const {
  const bool network = places_[from].node != places_[to].node;
  const int here = places_[from].node == node_ ? places_[from].gpu : places_[to].gpu;
  const int source = network ? here : places_[from].gpu;
  const int destination = network ? here : places_[to].gpu;
  return {.source = source,
          .destination = destination,
          .worker = source,
          .kernel = true,
          .direct =
              world().can_access(source, destination) && os::environment("NCCL_P2P_DISABLE") != "1",
          .nccl = true,
          .network = network,
          .bytes = static_cast<std::size_t>(bytes),
          .network_gb_per_s = network_gb_per_s_};
}

bool Clique::has_nvls() const {
  const World& w = world();
  return w.nccl.nvls && os::environment("NCCL_NVLS_ENABLE") != "0" && w.spec.nvlink == "switch" &&
         w.spec.gpus[0].architecture >= 90 && ranks() > 2 && transfer(0, 1, 0).path() == "peer";
}

// What a call puts on its rank's outgoing link, and more for what its protocol costs.
double Clique::bytes_out(const Call& call) const {
  const double n = ranks();
  double times = 1 / ring_share;
  if (call.verb == Verb::all_gather || call.verb == Verb::reduce_scatter) times *= n - 1;
  if (call.verb == Verb::all_reduce) {
    times *= 2 * (n - 1) / n;
    if (has_nvls() && places_.front().node == places_.back().node)
      times = std::min(times, (1 + (1 / n)) / nvls_share);
  }
  return static_cast<double>(call.bytes) * times * world().nccl.slowdown;
}

double Clique::run(std::vector<Call> calls, double start) {
  World& w = world();
  if (has_lost_peer_access()) w.sticky = cudaErrorIllegalAddress;
  if (trouble != nccl::Status::success || w.sticky != cudaSuccess) return start;
  double end = start;
  for (Call& call : calls) {
    if (call.verb == Verb::recv) continue;
    const std::size_t parts = call.verb == Verb::reduce_scatter ? ranks() : 1;
    call.sent = w.memory.read(call.from, {call.bytes * parts});
    const int to = call.verb == Verb::send ? call.peer : next(call.rank);
    end = std::max(end, w.links.book(transfer(call.rank, to, bytes_out(call)), start));
  }
  double seconds = end - start;

  std::vector<Call> all;
  if (alone_) {
    all = calls;
  } else if (const auto told = wire_.gather({start, seconds, calls})) {
    for (const nlohmann::json& process : *told) {
      start = std::max(start, process[0].get<double>());
      seconds = std::max(seconds, process[1].get<double>());
      all.insert(all.end(), process[2].begin(), process[2].end());
    }
  } else {
    trouble = nccl::Status::remote_error;
    return start;
  }
  std::ranges::stable_sort(all, {}, &Call::rank);
  for (const Call& call : calls) land(call, result_of(call, all, ranks()));
  return start + seconds + launch_seconds + (seconds_per_rank * ranks());
}

// A rank's result suffers what the last link on the way to it does.
void Clique::land(const Call& call, const Pieces& pieces) {
  if (pieces.empty()) return;
  std::size_t bytes = 0;
  for (const Piece& piece : pieces) bytes += piece.bytes;
  const int from = call.verb == Verb::recv ? call.peer : (call.rank + ranks() - 1) % ranks();
  const Transfer last = transfer(from, call.rank, static_cast<double>(bytes));
  for (const Fault* fault : world().links.faults_of(last)) {
    if (fault->effect == "error" && (fault->engine == "nccl" || fault->path == "network")) {
      trouble = static_cast<nccl::Status>(fault->code);
      return;
    }
  }
  arrive({call.to, {bytes}, call.to, {bytes}}, last, pieces);
}

// The lines that gpuxfer reads, in the form of NCCL 2.28.
void Clique::write_log() const {
  const auto path = os::environment("NCCL_DEBUG_FILE");
  if (!path || os::environment("NCCL_DEBUG") != "INFO") return;
  std::ofstream log(*path, std::ios::app);
  const std::string_view start = "simulated:1:1 [0] NCCL INFO ";
  const std::string network = transport().name;
  log << start << "Bootstrap: Using " << os::environment("NCCL_SOCKET_IFNAME").value_or("eth0")
      << '\n';
  log << start << "Using network " << network << '\n';
  log << start << "24 coll channels, 0 collnet channels, " << (has_nvls() ? 16 : 0)
      << " nvls channels, 32 p2p channels, 32 p2p channels per peer\n";
  for (int rank = 0; rank < ranks(); ++rank) {
    if (places_[rank].node != node_) continue;
    const Transfer way = transfer(rank, next(rank), 0);
    std::string via = way.direct ? "P2P/direct pointer" : "SHM/direct/direct";
    if (way.network) via = network == "IB" ? "NET/IB/0/GDRDMA" : "NET/Socket/0";
    log << start
        << fmt::format("Channel 00/0 : {0}[{0}] -> {1}[{1}] via {2}\n", rank, next(rank), via);
  }
}

}  // namespace gpuxfer::sim
