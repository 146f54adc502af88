#include "bench/tests/sim/network.h"

#include <fmt/format.h>

#include "bench/machine/os.h"
#include "bench/tests/sim/world.h"

namespace gpuxfer::sim {
namespace {

constexpr double rdma_share = 0.95;
constexpr double tcp_gb_per_s = 2.5;

}  // namespace

std::map<std::string, std::string> network_files() {
  std::map<std::string, std::string> files{
      {"/sys/class/net/eth0/device/uevent", "DRIVER=mlx5_core\n"},
      {"/sys/class/net/eth0/operstate", "up\n"},
      {"/sys/class/net/eth0/speed", "25000\n"},
      {"/sys/class/net/eth0/statistics/rx_errors", "0\n"},
      {"/sys/class/net/lo/operstate", "unknown\n"}};
  for (int device = 0; const PortSpec& port : world().spec.ports) {
    const std::string card = fmt::format("/sys/class/infiniband/mlx5_{}/", device++);
    const std::string folder = card + "ports/1/";
    files[card + "board_id"] = port.adapter + '\n';
    files[folder + "link_layer"] = port.link_layer + '\n';
    files[folder + "counters/port_rcv_errors"] = fmt::format("{}\n", port.old_errors);
    files[folder + "state"] = port.active ? "4: ACTIVE\n" : "1: DOWN\n";
    // A port that is down still gives a rate: the lowest.
    files[folder + "rate"] =
        port.active ? fmt::format("{} Gb/sec (4X)\n", port.gbit_per_s) : "10 Gb/sec (4X SDR)\n";
    files[folder + "counters/symbol_error"] =
        fmt::format("{}\n", static_cast<long long>(port.errors_per_second * world().now));
  }
  return files;
}

std::vector<std::string> network_folder(const std::string& path) {
  std::set<std::string> names;
  for (const auto& [file, text] : network_files()) {
    if (!file.starts_with(path + '/')) continue;
    const std::string rest = file.substr(path.size() + 1);
    names.insert(rest.substr(0, rest.find('/')));
  }
  return {names.begin(), names.end()};
}

// NCCL gives each port an equal share of its channels, so the slowest sets the pace of all.
Transport transport() {
  std::multiset<double> rates;
  for (const PortSpec& port : world().spec.ports) {
    if (port.active) rates.insert(port.gbit_per_s / 8);
  }
  if (rates.empty() || os::environment("NCCL_IB_DISABLE") == "1") return {"Socket", tcp_gb_per_s};
  return {"IB", *rates.begin() * static_cast<double>(rates.size()) * rdma_share};
}

}  // namespace gpuxfer::sim
