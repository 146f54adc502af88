#include "bench/soak/load.h"

#include <algorithm>

#include "bench/plan/selection.h"
#include "bench/plan/series.h"
#include "kernels/kernels.h"

namespace gpuxfer::soak {
namespace {

// Of each GPU. Lane 0 is left to whatever waits for its own work.
enum Lanes : std::size_t {
  painting = 1,
  to_host,
  from_host,
  checking,
  host_kernels,
  within,
  heating,
  to_peers,
  from_peers
};

// A batch on the host's path is painted, sent, fetched and verified, each behind other work.
constexpr std::size_t host_depth = 6;
constexpr std::size_t largest_host_buffer = 256 * MiB;
constexpr std::size_t side_depth = 2;
constexpr double side_pause = 0.01;
constexpr std::size_t least_slabs = 4;

// About 10 ms on an H100, with two blocks on each multiprocessor. That leaves room for the copies.
constexpr unsigned heat_steps = 500'000;
constexpr int heat_blocks = 2;

const Mode* named(std::string_view name) { return &*std::ranges::find(modes(), name, &Mode::name); }

// Any mode stands for the plain copy with its path, its engine and its way of working.
bool is_wanted(const Mode& plain, const Request& request) {
  return std::ranges::any_of(modes_of(request), [&](const Mode* mode) {
    return mode->path() == plain.path() && !mode->by_cpu() &&
           mode->traits().by_kernel == plain.traits().by_kernel && mode->driver == plain.driver &&
           mode->peer_access == plain.peer_access;
  });
}

std::vector<const Mode*> wanted_of(std::initializer_list<std::string_view> names,
                                   const Request& request) {
  std::vector<const Mode*> wanted;
  for (const std::string_view name : names) {
    if (is_wanted(*named(name), request)) wanted.push_back(named(name));
  }
  return wanted;
}

// Without NVSwitches a GPU can have only so many peers, and then takes those nearest in number.
bool may_map(const std::vector<const Gpu*>& gpus, std::size_t one, std::size_t other) {
  const std::size_t apart = std::max(one, other) - std::min(one, other);
  const bool near = 2 * std::min(apart, gpus.size() - apart) <= most_peers_without_nvswitch;
  return (near || gpus[one]->on_nvswitch()) &&
         gpus[one]->can_access.contains(gpus[other]->number) &&
         gpus[other]->can_access.contains(gpus[one]->number);
}

}  // namespace

Load::Load(const std::vector<const Gpu*>& gpus, const Machine& machine, const Request& request)
    : gpus_(gpus) {
  for (const Gpu* gpu : gpus) {
    Stock& stock = stocks_.try_emplace(gpu, *gpu).first->second;
    heaters_[gpu].kit = stock.take_kit();
  }
  add_host_circuits(machine, request);
  add_local_circuits(request);
  add_peer_circuits(request);
  if (circuits_.empty()) {
    throw UsageError(
        "None of these modes can be soaked here. A soak takes copies between the host and a GPU, "
        "within a GPU, and between two GPUs.");
  }
  // In turn, because instances of one card may share its memory.
  while (std::ranges::count_if(stocks_, [](auto& one) { return one.second.grow(); }) > 0) {
  }
  for (auto& [gpu, stock] : stocks_) {
    stock.leave_room();
    if (stock.free_slabs() < least_slabs)
      throw cuda::Error(cudaErrorMemoryAllocation, "too little memory is free on " + gpu->name());
  }
}

// Nothing may be freed while a copy still uses it.
Load::~Load() {
  for (const Gpu* gpu : gpus_) {
    if (cudaSetDevice(cuda::ordinal(gpu->device)) != cudaSuccess ||
        cudaDeviceSynchronize() != cudaSuccess) {
      cudaGetLastError();
    }
  }
}

void Load::add(std::vector<Course> courses, Design design, const Request& request) {
  design.sizes = request.sizes;
  circuits_.emplace_back(stocks_, std::move(courses), std::move(design),
                         scrambled(circuits_.size()));
}

void Load::add_host_circuits(const Machine& machine, const Request& request) {
  const auto ways = wanted_of({"d2h_pinned", "d2h_kernel"}, request);
  if (ways.empty()) return;
  const std::size_t buffers = host_depth + (ways.size() > 1 ? side_depth : 0);
  const std::size_t spare = machine.available_memory.value_or(SIZE_MAX) / 4;
  std::size_t bytes = largest_host_buffer;
  while (bytes > MiB && bytes * buffers * gpus_.size() > spare) bytes /= 2;
  const auto pool_of = [](const Gpu* gpu) { return Pool{Memory::pinned, nullptr, gpu->numa_node}; };
  while (!host_) {
    PoolSizes pools;
    for (const Gpu* gpu : gpus_) pools[pool_of(gpu)] += buffers * bytes;
    try {
      host_ = std::make_unique<Arena>(pools);
    } catch (const Refused&) {
      bytes /= 2;
      if (bytes < MiB) throw;
    }
  }

  PoolSizes taken;
  for (const Gpu* gpu : gpus_) {
    for (const Mode* mode : ways) {
      // Beside the copy engines, kernels get small copies now and then, which leave the link full.
      const bool main = mode == ways.front();
      Design design =
          main ? Design{painting, to_host, from_host, checking, host_depth, 2}
               : Design{host_kernels, host_kernels, host_kernels, host_kernels, side_depth, 4,
                        false,        side_pause};
      design.host_bytes = bytes;
      while (design.host.size() < design.depth) {
        design.host.push_back(host_->at({pool_of(gpu), taken[pool_of(gpu)]}));
        taken[pool_of(gpu)] += bytes;
      }
      const Mode* back = named(mode->engine == Engine::kernel ? "h2d_kernel" : "h2d_pinned");
      add({{mode, back, gpu, gpu, main}}, std::move(design), request);
    }
  }
}

void Load::add_local_circuits(const Request& request) {
  const auto ways = wanted_of({"d2d_memcpy", "d2d_kernel"}, request);
  if (ways.empty()) return;
  for (const Gpu* gpu : gpus_) {
    std::vector<Course> courses;
    courses.reserve(ways.size());
    for (const Mode* mode : ways)
      courses.push_back({mode, nullptr, gpu, gpu, mode == ways.front()});
    add(std::move(courses), {within, within, within, within, 4, 1}, request);
  }
}

// Each GPU sends to the next, then to the one after, and so on, and then does so in another way.
void Load::add_peer_circuits(const Request& request) {
  const auto direct =
      wanted_of({"p2p_memcpy", "p2p_memcpy_pull", "p2p_kernel_write", "p2p_kernel_read"}, request);
  const auto staged = wanted_of({"p2p_memcpy_no_access"}, request);
  std::vector<PeerSetting> settings;
  for (std::size_t one = 0; one < gpus_.size(); ++one) {
    std::vector<Course> courses;
    for (std::size_t way = 0; way < std::max(direct.size(), staged.size()); ++way) {
      for (std::size_t step = 1; step < gpus_.size(); ++step) {
        const std::size_t other = (one + step) % gpus_.size();
        const bool mapped = !direct.empty() && may_map(gpus_, one, other);
        const auto& ways = mapped ? direct : staged;
        if (ways.empty()) continue;
        const Mode* mode = ways[way % ways.size()];
        courses.push_back({mode, nullptr, gpus_[one], gpus_[other], way == 0});
        if (mapped && way == 0) settings.push_back({gpus_[one], gpus_[other], true});
      }
    }
    if (!courses.empty())
      add(std::move(courses), {to_peers, to_peers, from_peers, from_peers, 3, 6}, request);
  }
  peer_access_.require(settings);
}

void Load::fill(bool heated) {
  for (Circuit& circuit : circuits_) circuit.fill();
  if (!heated) return;
  for (auto& [gpu, heater] : heaters_) heat(gpu, heater);
}

// Two kernels are queued, so that the next begins as one ends.
void Load::heat(const Gpu* gpu, Heater& heater) {
  cudaEvent_t last_but_one = heater.kit->ended.at(heater.launched % 2).get();
  if (cudaEventQuery(last_but_one) == cudaErrorNotReady) return;
  cudaStream_t stream = stocks_.at(gpu).station().lane(heating).enter();
  auto* const sink = reinterpret_cast<Tally::Count*>(heater.kit->tally.get());
  cuda::check(kernels::heat(heat_steps, heat_blocks * gpu->multiprocessors, sink, stream));
  cuda::check(cudaEventRecord(last_but_one, stream));
  ++heater.launched;
}

void Load::wait_for_the_arithmetic() const {
  for (const auto& [gpu, stock] : stocks_) stock.station().lane(heating).synchronize();
}

Circuit* Load::next() {
  Circuit* soonest = nullptr;
  for (Circuit& circuit : circuits_) {
    if (!circuit.idle() && (soonest == nullptr || circuit.due() < soonest->due()))
      soonest = &circuit;
  }
  if (soonest == nullptr || soonest->ready()) return soonest;
  const auto done = std::ranges::find_if(
      circuits_, [](const Circuit& circuit) { return !circuit.idle() && circuit.ready(); });
  return done != circuits_.end() ? &*done : soonest;
}

}  // namespace gpuxfer::soak
