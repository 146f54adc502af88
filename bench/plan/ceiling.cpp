#include "bench/plan/ceiling.h"

#include <algorithm>
#include <array>
#include <tuple>

namespace gpuxfer {
namespace {

// One lane, one direction, after line encoding and before packet headers, from generation 1 on.
constexpr std::array pcie_lane_gb_per_s{0.25, 0.5, 0.9846, 1.9692, 3.9385, 7.563};

std::size_t ends_in_memory(const Mode& mode) {
  return mode.has(Memory::none) || mode.traits().only_loads ? 1 : 2;
}

std::optional<double> pcie_gb_per_s(const Gpu& gpu) {
  const auto& [generation, width] = gpu.seen.under_load;
  if (!gpu.host_link_is_pcie || !generation || !width ||
      *generation > std::ssize(pcie_lane_gb_per_s)) {
    return std::nullopt;
  }
  return pcie_lane_gb_per_s.at(*generation - 1) * *width;
}

// One direction of one of a GPU's links: its PCIe link, its NVLinks to the switches, or those to
// one other GPU.
struct Port {
  const Gpu* gpu;
  std::string toward;
  bool outward;
  auto operator<=>(const Port&) const = default;
};

struct Load {
  std::optional<double> gb_per_s;
  int flows = 0;
};

void add_load(std::map<Port, Load>& loads, const Gpu& gpu, const Gpu* direct_peer, bool outward) {
  Port port{&gpu, "pcie", outward};
  std::optional<double> gb_per_s = pcie_gb_per_s(gpu);
  if (direct_peer != nullptr && gpu.nvlinks) {
    double sum = 0;
    for (const NvLink& link : *gpu.nvlinks) {
      // A link whose far end is hidden, as in a virtual machine, may be the one in use.
      if (link.active && !link.remote) gb_per_s = std::nullopt;
      if (!link.remote || (link.remote != "switch" && link.remote != direct_peer->pci_address))
        continue;
      port.toward = *link.remote;
      sum += link.gb_per_s.value_or(0);
      gb_per_s = sum > 0 ? std::optional(sum) : std::nullopt;
    }
  }
  loads[port].gb_per_s = gb_per_s;
  loads[port].flows += 1;
}

}  // namespace

bool fits_in_l2(const Case& c) {
  return c.mode->path() == Path::local && !c.mode->traits().lifetime && c.bytes > 0 &&
         c.geometry.layout.payload() * ends_in_memory(*c.mode) <= c.flows.front().driver->l2_bytes;
}

std::optional<double> ceiling_gb_per_s(const Case& c) {
  const Mode& mode = *c.mode;
  // NVSwitches can add as they forward, so a collective may exceed the rate of its links.
  if (mode.traits().latency || mode.traits().managed || mode.by_cpu() || mode.is_collective() ||
      fits_in_l2(c))
    return std::nullopt;
  if (mode.path() == Path::local) {
    const double memory = c.flows.front().driver->memory_gb_per_s;
    return memory > 0 ? std::optional(memory / static_cast<double>(ends_in_memory(mode)))
                      : std::nullopt;
  }
  const bool direct = mode.peer_access == PeerAccess::on;
  std::map<Port, Load> loads;
  for (const Flow& flow : c.flows) {
    if (flow.source != nullptr)
      add_load(loads, *flow.source, direct ? flow.destination : nullptr, true);
    if (flow.destination != nullptr)
      add_load(loads, *flow.destination, direct ? flow.source : nullptr, false);
  }
  // The case ends when its most loaded port is done.
  double seconds_per_gb = 0;
  for (const auto& [port, load] : loads) {
    if (!load.gb_per_s) return std::nullopt;
    seconds_per_gb = std::max(seconds_per_gb, load.flows / *load.gb_per_s);
  }
  return static_cast<double>(c.flows.size()) / seconds_per_gb;
}

}  // namespace gpuxfer
