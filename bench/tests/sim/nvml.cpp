// The simulation's NVML. A handle is the GPU's number plus one.
#include <fmt/format.h>
#include <nvml.h>

#include <utility>

#include "bench/machine/os.h"
#include "bench/tests/sim/world.h"

namespace gpuxfer::sim {
namespace {

constexpr double late_arrival_seconds = 0.8;

nvmlDevice_t handle_of(int gpu) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<nvmlDevice_t>(static_cast<std::intptr_t>(gpu) + 1);
}
int number(nvmlDevice_t device) {
  return static_cast<int>(reinterpret_cast<std::intptr_t>(device) - 1);
}
const GpuSpec& card(nvmlDevice_t device) { return world().spec.gpus.at(number(device)); }

std::vector<int> installed() {
  std::vector<int> gpus;
  for (int gpu = 0; gpu < std::ssize(world().spec.gpus); ++gpu) {
    if (!world().spec.gpus[gpu].lost) gpus.push_back(gpu);
  }
  return gpus;
}

bool has_neighbour(const GpuSpec& gpu) {
  return gpu.neighbour == "late" ? world().now > late_arrival_seconds : gpu.neighbour != "none";
}
bool neighbour_works(const GpuSpec& gpu) { return has_neighbour(gpu) && gpu.neighbour != "idle"; }

template <class Value, class Given>
nvmlReturn_t give(Value* out, Given value) {
  *out = static_cast<Value>(value);
  return NVML_SUCCESS;
}

template <auto field>
nvmlReturn_t give_field(nvmlDevice_t device, unsigned* out) {
  return give(out, card(device).*field);
}

nvmlReturn_t give_address(nvmlPciInfo_t* pci, int gpu) {
  *pci = {};
  return give(&pci->bus, 0x10 + gpu);
}

nvmlReturn_t by_address(const char* address, nvmlDevice_t* device) {
  for (const int gpu : installed()) {
    if (fmt::format("0000:{:02x}:00.0", 0x10 + gpu) == address) return give(device, handle_of(gpu));
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvlink_state(nvmlDevice_t device, unsigned link, nvmlEnableState_t* state) {
  const int links = card(device).nvlinks;
  if (world().spec.nvlink == "none") return NVML_ERROR_NOT_SUPPORTED;
  if (static_cast<int>(link) >= links) return NVML_ERROR_INVALID_ARGUMENT;
  return give(state, static_cast<int>(link) < links - card(device).nvlinks_down);
}

nvmlReturn_t common_ancestor(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuTopologyLevel_t* level) {
  const Spec& spec = world().spec;
  if (spec.switch_of(number(a)) == spec.switch_of(number(b)))
    return give(level, NVML_TOPOLOGY_SINGLE);
  const bool near = spec.node_of(number(a)) == spec.node_of(number(b));
  return give(level, near ? NVML_TOPOLOGY_NODE : NVML_TOPOLOGY_SYSTEM);
}

nvmlReturn_t processes(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* /*list*/) {
  const bool listed = has_neighbour(card(device)) && card(device).neighbour != "unlisted";
  const unsigned running = world().contexts.count(number(device)) + (listed ? 1 : 0);
  const unsigned room = std::exchange(*count, running);
  return room < running ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

// The cast holds each function to the signature in nvml.h.
#define OFFER(name, ...) {#name, reinterpret_cast<void*>(static_cast<decltype(name)*>(__VA_ARGS__))}

const std::map<std::string, void*>& functions() {
  using Device = nvmlDevice_t;
  static const std::map<std::string, void*> offered{
      OFFER(nvmlInit_v2, [] { return NVML_SUCCESS; }),
      OFFER(nvmlSystemGetDriverVersion,
            [](char* text, unsigned size) {
              return give(text + world().spec.driver.copy(text, size - 1), 0);
            }),
      OFFER(nvmlSystemGetConfComputeState,
            [](nvmlConfComputeSystemState_t* state) {
              return give(&state->ccFeature, world().spec.confidential);
            }),
      OFFER(nvmlDeviceGetCount_v2, [](unsigned* count) { return give(count, installed().size()); }),
      OFFER(nvmlDeviceGetHandleByIndex_v2,
            [](unsigned index, Device* device) {
              return give(device, handle_of(installed().at(index)));
            }),
      OFFER(nvmlDeviceGetHandleByPciBusId_v2, by_address),
      OFFER(nvmlDeviceGetPciInfo_v3,
            [](Device device, nvmlPciInfo_t* pci) { return give_address(pci, number(device)); }),
      OFFER(nvmlDeviceGetCurrPcieLinkGeneration,
            [](Device device, unsigned* generation) {
              return give(generation,
                          world().has_work(number(device)) ? card(device).generation : 1);
            }),
      OFFER(nvmlDeviceGetCurrPcieLinkWidth, give_field<&GpuSpec::width>),
      OFFER(nvmlDeviceGetMaxPcieLinkGeneration, give_field<&GpuSpec::best_generation>),
      OFFER(nvmlDeviceGetGpuMaxPcieLinkGeneration, give_field<&GpuSpec::best_generation>),
      OFFER(nvmlDeviceGetMaxPcieLinkWidth, give_field<&GpuSpec::best_width>),
      OFFER(nvmlDeviceGetPcieReplayCounter,
            [](Device device, unsigned* count) {
              return give(count, 3 + (card(device).replays_per_second * world().now));
            }),
      OFFER(nvmlDeviceGetNvLinkState, nvlink_state),
      OFFER(nvmlDeviceGetNvLinkVersion,
            [](Device, unsigned, unsigned* version) { return give(version, 6); }),
      OFFER(nvmlDeviceGetNvLinkRemoteDeviceType,
            [](Device, unsigned, nvmlIntNvLinkDeviceType_t* type) {
              return give(type, world().spec.nvlink == "switch" ? NVML_NVLINK_DEVICE_TYPE_SWITCH
                                                                : NVML_NVLINK_DEVICE_TYPE_GPU);
            }),
      OFFER(nvmlDeviceGetNvLinkRemotePciInfo_v2,
            [](Device device, unsigned, nvmlPciInfo_t* pci) {
              return give_address(pci, number(device) ^ 1);
            }),
      OFFER(nvmlDeviceGetNvLinkCapability,
            [](Device, unsigned, nvmlNvLinkCapability_t which, unsigned* has) {
              return give(has, which != NVML_NVLINK_CAP_SLI_BRIDGE);
            }),
      OFFER(nvmlDeviceGetTopologyCommonAncestor, common_ancestor),
      OFFER(nvmlDeviceGetBAR1MemoryInfo,
            [](Device device, nvmlBAR1Memory_t* memory) {
              return give(&memory->bar1Total, card(device).bar1_mib * MiB);
            }),
      OFFER(nvmlDeviceGetMigMode, [](Device device, unsigned* current,
                                     unsigned*) { return give(current, card(device).mig); }),
      OFFER(nvmlDeviceGetCurrentClocksEventReasons,
            [](Device device, unsigned long long* bits) {
              return give(bits, card(device).clock_events);
            }),
      OFFER(nvmlDeviceGetComputeRunningProcesses_v3, processes),
      OFFER(nvmlDeviceGetMemoryInfo_v2,
            [](Device device, nvmlMemory_v2_t* memory) {
              return give(&memory->used,
                          has_neighbour(card(device)) ? card(device).neighbour_mib * MiB : 0);
            }),
      OFFER(nvmlDeviceGetUtilizationRates,
            [](Device device, nvmlUtilization_t* rates) {
              return give(&rates->gpu, neighbour_works(card(device)) ? 97 : 0);
            }),
      OFFER(nvmlDeviceGetPcieThroughput,
            [](Device device, nvmlPcieUtilCounter_t, unsigned* kb_per_s) {
              world().now += 0.02;
              return give(kb_per_s, neighbour_works(card(device)) ? 20e6 : 500);
            }),
  };
  return offered;
}

}  // namespace
}  // namespace gpuxfer::sim

namespace gpuxfer::os {

// `at` throws for a function that the simulation lacks, where dlsym would hide it as unsupported.
void* nvml_symbol(const char* name) {
  const bool starting = std::string_view(name) == "nvmlInit_v2";
  return sim::world().spec.nvml || starting ? sim::functions().at(name) : nullptr;
}

}  // namespace gpuxfer::os
