// All that gpuxfer asks of the operating system. linux/ implements it.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace gpuxfer::os {

// The seam: linux/system.cpp in the product, and the simulation's own version in the tests.

double now();
void sleep(double seconds);
std::optional<std::string> read_system_file(const std::string& path);
std::vector<std::string> system_folder(const std::string& path);  // The names in it.
std::string resolved(const std::string& path);  // Without symbolic links, or empty.
void* nvml_symbol(const char* name);            // Null when the driver or the symbol is absent.
int usable_cpus();
int error_on_opening(const std::string& device);  // errno, or 0.

// A shared library, which stays loaded. Throws std::runtime_error with the loader's reason.
struct Library {
  std::string path;                          // Where the loader found it.
  std::function<void*(const char*)> symbol;  // Null for a name that it lacks.
};
Library load_library(const std::string& name);

enum class Pages { any, small, huge };
std::shared_ptr<std::byte> map_memory(std::size_t bytes, Pages pages);  // Throws std::bad_alloc.

// Both apply to the calling thread, and stay within what the process was started with (numactl, a
// cpuset). With no node, they return to that.
void allocate_on_node(std::optional<int> node);
void run_on_node(std::optional<int> node);
std::optional<int> node_of(const std::byte* memory);

// Runs work(0) to work(count - 1) at once, on the caller's CPUs, and rethrows the first exception.
void parallel(int count, const std::function<void(int)>& work);

// Facts read through the seam: linux/facts.cpp.

std::optional<std::string> cpu_model();
std::optional<std::string> kernel_release();
std::optional<bool> virtualized();
std::optional<std::size_t> total_memory();
std::optional<std::size_t> available_memory();  // Within this process's cgroups.
bool huge_pages_available();
// The file names of those that the loader or CUDA was told to put into this process, as tracers
// are.
std::vector<std::string> injected_libraries();
std::vector<int> numa_nodes();  // Those with memory and CPUs.
std::vector<int> cpus_of_node(int node);
std::vector<int> nodes_in_reach();  // Those on which this process may both run and allocate.
std::optional<int> pci_numa_node(const std::string& address);
std::optional<std::string> pci_iommu_type(const std::string& address);

// In ticks since the host started. `others` leaves out this process and the one that started it.
struct CpuTime {
  long long others;
  long long all;  // Idle time too.
  int cpus;
};
std::optional<CpuTime> cpu_time();

// The tightest limits at any level of cgroup version 1 or 2: linux/cgroups.cpp.

struct Limits {
  std::optional<long long> memory;
  std::optional<long long> memory_left;
  std::optional<double> cpus;
};
Limits cgroup_limits();

// The environment: linux/environment.cpp.

std::optional<std::string> environment(const std::string& name);
std::map<std::string, std::string> environment_starting(std::string_view prefix);
void set_environment(const char* name, const char* value);  // Null removes it.

// A stream to stdout that only its caller has. Whatever libraries print from now on goes to stderr.
std::ostream& private_stdout();

}  // namespace gpuxfer::os
