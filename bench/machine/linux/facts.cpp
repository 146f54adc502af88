// Reads /proc and /sys. A file that is absent or says something unexpected is an unknown fact.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "bench/machine/os.h"
#include "bench/units.h"

namespace gpuxfer::os {
namespace {

// The rest of the first line that starts with `key`, less the separator after the key.
std::optional<std::string> line_of(const std::string& path, const std::string& key = "") {
  std::istringstream lines(read_system_file(path).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    const std::size_t value = line.find_first_not_of(" \t:", key.size());
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return std::nullopt;
}

std::optional<long long> number_in(const std::string& path, const std::string& key = "") {
  long long number = 0;
  std::istringstream text(line_of(path, key).value_or(""));
  return text >> number ? std::optional(number) : std::nullopt;
}

// Reads the kernel's list format, as in "0-3,8".
std::vector<int> list_in(const std::string& path) {
  std::vector<int> numbers;
  std::istringstream text(line_of(path).value_or(""));
  for (int first = 0; text >> first; text.ignore()) {
    int last = first;
    if (text.peek() == '-') text.ignore() >> last;
    for (int number = first; number <= last; ++number) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

std::optional<std::string> cpu_model() {
  if (auto name = line_of("/proc/cpuinfo", "model name")) return name;
  // Arm kernels give numbers in place of a name.
  const auto maker = line_of("/proc/cpuinfo", "CPU implementer");
  const auto part = line_of("/proc/cpuinfo", "CPU part");
  if (maker && part) return fmt::format("Arm implementer {} part {}", *maker, *part);
  return std::nullopt;
}

std::optional<std::string> kernel_release() { return line_of("/proc/sys/kernel/osrelease"); }

std::optional<std::size_t> available_memory() {
  const auto kib = number_in("/proc/meminfo", "MemAvailable");
  if (!kib) return std::nullopt;
  long long bytes = *kib * static_cast<long long>(KiB);
  // A container or a Slurm job is killed at its own limit, which any level above it may set.
  for (std::filesystem::path group = line_of("/proc/self/cgroup", "0::").value_or("/");;
       group = group.parent_path()) {
    const std::string folder = "/sys/fs/cgroup" + group.string();
    if (const auto limit = number_in(folder + "/memory.max")) {
      bytes = std::min(bytes, *limit - number_in(folder + "/memory.stat", "anon ").value_or(0));
    }
    if (!group.has_relative_path()) break;
  }
  return std::max(0LL, bytes);
}

bool huge_pages_available() {
  const auto setting = line_of("/sys/kernel/mm/transparent_hugepage/enabled");
  return setting && setting->find("[never]") == std::string::npos;
}

std::vector<int> numa_nodes() { return list_in("/sys/devices/system/node/has_memory"); }

std::vector<int> cpus_of_node(int node) {
  return list_in(fmt::format("/sys/devices/system/node/node{}/cpulist", node));
}

std::optional<int> pci_numa_node(const std::string& address) {
  const auto node = number_in(fmt::format("/sys/bus/pci/devices/{}/numa_node", address));
  return node && *node >= 0 ? std::optional(static_cast<int>(*node)) : std::nullopt;
}

std::optional<std::string> pci_iommu_type(const std::string& address) {
  return line_of(fmt::format("/sys/bus/pci/devices/{}/iommu_group/type", address));
}

}  // namespace gpuxfer::os
