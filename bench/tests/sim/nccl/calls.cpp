// NCCL's functions, as the loader would give them. It is strict where NCCL's manual is.
#include <fmt/format.h>

#include <cstdio>
#include <fstream>
#include <iostream>
#include <sstream>

#include "bench/machine/os.h"
#include "bench/tests/sim/nccl/clique.h"

namespace gpuxfer::sim {
namespace {

using nccl::Comm;
using nccl::Reduction;
using nccl::Status;
using nccl::Type;

// An assumption. Starting takes longer on some machines, and more so with NVLS.
constexpr double start_seconds_per_gpu = 0.2;

struct Group {
  int depth = 0;
  nccl::Id id{};
  int ranks = 0;
  std::vector<Comm> starting;
  std::vector<Call> calls;
  std::shared_ptr<Clique> clique;
};
Group open_group;

// Up to 2.21, rank 0 prints this whatever NCCL_DEBUG_FILE says: showVersion in src/init.cc.
void show_version() {
  const int version = world().nccl.version;
  if (version >= 22200 || !os::environment("NCCL_DEBUG")) return;
  const int major = version >= 10000 ? 10000 : 1000;
  fmt::print("NCCL version {}.{}.{}+cuda12.4\n", version / major, version % major / 100,
             version % 100);
  std::fflush(stdout);
}

Status start_ranks(const Group& group) {
  std::map<int, int> gpus;
  std::set<int> distinct;
  // It tells GPUs apart by their PCI addresses, which a GPU's MIG instances share.
  for (Comm comm : group.starting) {
    gpus[comm->rank] = comm->gpu;
    distinct.insert(world().spec.gpus[comm->gpu].card);
  }
  if (gpus.contains(0)) show_version();
  if (distinct.size() < gpus.size()) return Status::invalid_usage;
  if (const int error = world().nccl.start_error) return static_cast<Status>(error);
  const auto clique = std::make_shared<Clique>(group.id, group.ranks, gpus);
  for (Comm comm : group.starting) comm->clique = clique;
  world().now += start_seconds_per_gpu * static_cast<double>(gpus.size());
  return clique->trouble;
}

// The work begins when every stream has come to it, and runs once, in whichever is waited for.
void launch(const Group& group) {
  struct Shared {
    std::map<cudaStream_t, Mark> arrivals;
    std::vector<Call> calls;
    std::optional<double> end;
  };
  const auto shared = std::make_shared<Shared>(Shared{.calls = group.calls});
  for (const Call& call : group.calls) shared->arrivals.emplace(call.stream, Mark{call.stream});
  for (auto& [stream, arrival] : shared->arrivals) {
    world().submit(stream,
                   [shared, mark = &arrival](double time) { return *(mark->reached = time); });
    world().submit(stream, [shared, clique = group.clique](double time) {
      if (shared->end) return *shared->end;
      for (const auto& [other, mark] : shared->arrivals) {
        world().reach(mark);
        time = std::max(time, mark.reached.value_or(time));
      }
      return *(shared->end = clique->run(std::move(shared->calls), time));
    });
  }
}

Status group_start() {
  ++open_group.depth;
  return Status::success;
}

Status group_end() {
  if (open_group.depth == 0) return Status::invalid_usage;
  if (--open_group.depth > 0) return Status::success;
  const Group group = std::exchange(open_group, {});
  if (!group.calls.empty()) launch(group);
  return group.starting.empty() ? Status::success : start_ranks(group);
}

Status enqueue(Call call, const void* from, void* to, std::size_t count, Comm comm,
               cudaStream_t stream) {
  if (stream->gpu != comm->gpu) return Status::invalid_usage;
  call.rank = comm->rank;
  call.bytes = count * sizeof(float);
  call.from = static_cast<const std::byte*>(from);
  call.to = static_cast<std::byte*>(to);
  call.stream = stream;
  group_start();
  open_group.calls.push_back(std::move(call));
  open_group.clique = comm->clique;
  return group_end();
}

template <Verb verb>
Status reduce_to(const void* from, void* to, std::size_t count, Type, Reduction reduction, int root,
                 Comm comm, cudaStream_t stream) {
  return enqueue({.verb = verb, .peer = root, .reduction = reduction}, from, to, count, comm,
                 stream);
}

template <Verb verb>
Status reduce(const void* from, void* to, std::size_t count, Type type, Reduction reduction,
              Comm comm, cudaStream_t stream) {
  return reduce_to<verb>(from, to, count, type, reduction, 0, comm, stream);
}

Status all_gather(const void* from, void* to, std::size_t count, Type, Comm comm,
                  cudaStream_t stream) {
  return enqueue({.verb = Verb::all_gather}, from, to, count, comm, stream);
}

Status broadcast(const void* from, void* to, std::size_t count, Type, int root, Comm comm,
                 cudaStream_t stream) {
  return enqueue({.verb = Verb::broadcast, .peer = root}, from, to, count, comm, stream);
}

Status send_to(const void* from, std::size_t count, Type, int peer, Comm comm,
               cudaStream_t stream) {
  return enqueue({.verb = Verb::send, .peer = peer}, from, nullptr, count, comm, stream);
}

Status receive(void* to, std::size_t count, Type, int peer, Comm comm, cudaStream_t stream) {
  return enqueue({.verb = Verb::recv, .peer = peer}, nullptr, to, count, comm, stream);
}

Status init_rank(Comm* comm, int ranks, nccl::Id id, int rank) {
  *comm = &world().comms.emplace_back(ncclComm{rank, world().current_gpu()});
  group_start();
  open_group.id = id;
  open_group.ranks = ranks;
  open_group.starting.push_back(*comm);
  return group_end();
}

Status destroy(Comm comm) {
  comm->clique.reset();
  return Status::success;
}

// The thread that runs the simulation may be stuck in it, so this touches nothing.
Status abort_rank(Comm /*comm*/) {
  std::cerr << "The simulated NCCL aborted a rank.\n";
  return Status::success;
}

// Asking is how a caller waits.
Status async_error(Comm comm, Status* trouble) {
  world().drain_gpu(comm->gpu);
  *trouble = comm->clique->trouble;
  return Status::success;
}

Status get_version(int* version) {
  *version = world().nccl.version;
  return Status::success;
}

Status get_unique_id(nccl::Id* id) {
  *id = Wire::new_id();
  return Status::success;
}

const char* error_string(Status /*status*/) { return "simulated error"; }

const char* last_error(Comm /*comm*/) { return world().nccl.last_error.c_str(); }

void* nccl_symbol(const char* name) {
  const auto any = [](auto* function) { return reinterpret_cast<void*>(function); };
  const std::map<std::string_view, void*> functions{
      {"ncclGetVersion", any(get_version)},
      {"ncclGetUniqueId", any(get_unique_id)},
      {"ncclGetErrorString", any(error_string)},
      {"ncclGetLastError", any(last_error)},
      {"ncclCommInitRank", any(init_rank)},
      {"ncclCommDestroy", any(destroy)},
      {"ncclCommAbort", any(abort_rank)},
      {"ncclCommGetAsyncError", any(async_error)},
      {"ncclGroupStart", any(group_start)},
      {"ncclGroupEnd", any(group_end)},
      {"ncclAllReduce", any(reduce<Verb::all_reduce>)},
      {"ncclReduceScatter", any(reduce<Verb::reduce_scatter>)},
      {"ncclReduce", any(reduce_to<Verb::reduce>)},
      {"ncclAllGather", any(all_gather)},
      {"ncclBroadcast", any(broadcast)},
      {"ncclSend", any(send_to)},
      {"ncclRecv", any(receive)}};
  return functions.at(name);
}

}  // namespace
}  // namespace gpuxfer::sim

namespace gpuxfer::os {

// A file that holds a machine's `nccl` object is another NCCL. Any real library is the machine's.
Library load_library(const std::string& name) {
  sim::World& w = sim::world();
  std::ifstream file(name);
  w.nccl = w.spec.nccl;
  if (file.peek() == '{') {
    std::ostringstream text;
    text << file.rdbuf();
    w.nccl = sim::parse_nccl(text.str());
  } else if (file.is_open() && file.peek() != 0x7F) {
    throw std::runtime_error(name + ": invalid ELF header");
  }
  if (w.nccl.version == 0)
    throw std::runtime_error(name + ": cannot open shared object file: No such file or directory");
  return {file.is_open() ? name : "/simulated/" + name, sim::nccl_symbol};
}

}  // namespace gpuxfer::os
