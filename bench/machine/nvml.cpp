#include "bench/machine/nvml.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "bench/machine/nvml_calls.h"

namespace gpuxfer::nvml {
namespace {

std::string address_of(const nvmlPciInfo_t& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
}

std::optional<int> positive(std::optional<unsigned> value) {
  return value && *value > 0 ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

// By the number that NVML gives. Against its header, that is the driver's own, in which 3 is
// unused.
const std::map<unsigned, std::pair<const char*, double>>& nvlink_versions() {
  static const std::map<unsigned, std::pair<const char*, double>> versions{
      {1, {"1.0", 20}}, {2, {"2.0", 25}}, {4, {"2.2", 25}}, {5, {"3.0", 25}},
      {6, {"3.1", 25}}, {7, {"4.0", 25}}, {8, {"5.0", 50}}};
  return versions;
}

// From Blackwell on, these fields count an NVLink's errors. Older headers lack their names, which
// are NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS and NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS.
constexpr unsigned nvlink_bad_packets = 208;
constexpr unsigned nvlink_recovery_events = 215;
constexpr unsigned nvlink_asleep = 2;  // NVML_NVLINK_STATE_SLEEP.

std::vector<nvmlFieldValue_t> on_each(const std::vector<NvLink>& links,
                                      std::initializer_list<unsigned> ids) {
  std::vector<nvmlFieldValue_t> fields;
  for (const NvLink& link : links) {
    for (const unsigned id : ids) {
      if (link.active)
        fields.push_back({.fieldId = id, .scopeId = static_cast<unsigned>(link.index)});
    }
  }
  return fields;
}

}  // namespace

std::optional<std::string> driver_version() {
  std::array<char, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE> text{};
  if (NVML_CALL(nvmlSystemGetDriverVersion, text.data(), text.size()) != NVML_SUCCESS) return {};
  return text.data();
}

std::optional<Census> census() {
  const auto count = NVML_ASK(unsigned, nvmlDeviceGetCount_v2);
  if (!count) return std::nullopt;
  Census found;
  for (unsigned index = 0; index < *count; ++index) {
    nvmlDevice_t handle = nullptr;
    nvmlPciInfo_t pci{};
    nvmlReturn_t status = NVML_CALL(nvmlDeviceGetHandleByIndex_v2, index, &handle);
    if (status == NVML_SUCCESS) status = NVML_CALL(nvmlDeviceGetPciInfo_v3, handle, &pci);
    if (status == NVML_SUCCESS) found.addresses.push_back(address_of(pci));
    // A GPU that this job's cgroup denies it gives NVML_ERROR_NO_PERMISSION, and is not lost.
    for (const auto& [fault, why] : {std::pair{NVML_ERROR_GPU_IS_LOST, "off_the_bus"},
                                     {NVML_ERROR_INSUFFICIENT_POWER, "no_power"},
                                     {NVML_ERROR_IRQ_ISSUE, "no_interrupts"},
                                     {NVML_ERROR_UNKNOWN, "no_answer"}}) {
      if (status == fault) found.lost.push_back({std::nullopt, why});
    }
  }
  std::ranges::sort(found.addresses);
  return found;
}

// NVML refuses a null handle as an invalid argument, so a GPU that it lacks has unknown facts.
Device::Device(const std::string& pci_address)
    : handle_(NVML_ASK(nvmlDevice_t, nvmlDeviceGetHandleByPciBusId_v2, pci_address.c_str())
                  .value_or(nullptr)) {}

std::optional<std::string> Device::serial() const {
  std::array<char, NVML_DEVICE_SERIAL_BUFFER_SIZE> text{};
  if (NVML_CALL(nvmlDeviceGetSerial, handle_, text.data(), text.size()) != NVML_SUCCESS) return {};
  return text.data();
}

PcieLink Device::link() const {
  return {positive(NVML_ASK(unsigned, nvmlDeviceGetCurrPcieLinkGeneration, handle_)),
          positive(NVML_ASK(unsigned, nvmlDeviceGetCurrPcieLinkWidth, handle_))};
}

PcieLink Device::best_link() const {
  return {positive(NVML_ASK(unsigned, nvmlDeviceGetMaxPcieLinkGeneration, handle_)),
          positive(NVML_ASK(unsigned, nvmlDeviceGetMaxPcieLinkWidth, handle_))};
}

std::optional<int> Device::card_generation() const {
  return positive(NVML_ASK(unsigned, nvmlDeviceGetGpuMaxPcieLinkGeneration, handle_));
}

std::optional<unsigned> Device::replays() const {
  return NVML_ASK(unsigned, nvmlDeviceGetPcieReplayCounter, handle_);
}

std::optional<std::vector<NvLink>> Device::nvlinks() const {
  if (handle_ == nullptr) return std::nullopt;
  std::vector<NvLink> links;
  for (unsigned index = 0; index < NVML_NVLINK_MAX_LINKS; ++index) {
    nvmlEnableState_t state = NVML_FEATURE_DISABLED;
    const nvmlReturn_t status = NVML_CALL(nvmlDeviceGetNvLinkState, handle_, index, &state);
    if (status == NVML_ERROR_FUNCTION_NOT_FOUND || status == NVML_ERROR_NO_PERMISSION) return {};
    if (status != NVML_SUCCESS) continue;
    // An idle link may sleep, and only this field tells that from one that is down.
    const bool active =
        state == NVML_FEATURE_ENABLED ||
        sum_of(handle_, {{.fieldId = NVML_FI_DEV_NVLINK_GET_STATE, .scopeId = index}}) ==
            nvlink_asleep;
    links.push_back(nvlink(index, active));
  }
  return links;
}

NvLink Device::nvlink(unsigned index, bool active) const {
  NvLink link{.index = static_cast<int>(index), .active = active};
  if (!active) return link;
  const auto version = NVML_ASK(unsigned, nvmlDeviceGetNvLinkVersion, handle_, index);
  if (version && nvlink_versions().contains(*version))
    std::tie(link.version, link.gb_per_s) = nvlink_versions().at(*version);
  auto mb_per_s = sum_of(handle_, on_each({link}, {NVML_FI_DEV_NVLINK_GET_SPEED}));
  if (!mb_per_s) mb_per_s = sum_of(handle_, {{.fieldId = NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON}});
  // That is the rate before line encoding, such as 26,562 for a link of 25 GB/s.
  if (mb_per_s && *mb_per_s > 0) {
    const double rate = static_cast<double>(*mb_per_s) / 1000;
    link.gb_per_s = rate < 20 ? rate : std::floor(rate / 5) * 5;
  }
  if (NVML_ASK(nvmlIntNvLinkDeviceType_t, nvmlDeviceGetNvLinkRemoteDeviceType, handle_, index) ==
      NVML_NVLINK_DEVICE_TYPE_SWITCH) {
    link.remote = "switch";
  } else if (const auto pci =
                 NVML_ASK(nvmlPciInfo_t, nvmlDeviceGetNvLinkRemotePciInfo_v2, handle_, index)) {
    // A far end that a virtual machine hides has an address of all ones. NCCL takes it for a
    // switch.
    link.remote = pci->domain >= 0xFFFF && pci->bus >= 0xFF ? "switch" : address_of(*pci);
  }
  for (const auto& [capability, name] : {std::pair{NVML_NVLINK_CAP_P2P_SUPPORTED, "peer access"},
                                         {NVML_NVLINK_CAP_P2P_ATOMICS, "peer atomics"},
                                         {NVML_NVLINK_CAP_SYSMEM_ACCESS, "host access"},
                                         {NVML_NVLINK_CAP_SYSMEM_ATOMICS, "host atomics"},
                                         {NVML_NVLINK_CAP_SLI_BRIDGE, "SLI"}}) {
    if (positive(NVML_ASK(unsigned, nvmlDeviceGetNvLinkCapability, handle_, index, capability))) {
      link.capabilities.emplace_back(name);
    }
  }
  return link;
}

std::optional<std::string> Device::pcie_to(const Device& other) const {
  const auto level =
      NVML_ASK(nvmlGpuTopologyLevel_t, nvmlDeviceGetTopologyCommonAncestor, handle_, other.handle_);
  if (!level) return std::nullopt;
  if (*level <= NVML_TOPOLOGY_SINGLE) return "switch";
  if (*level <= NVML_TOPOLOGY_MULTIPLE) return "switches";
  if (*level <= NVML_TOPOLOGY_HOSTBRIDGE) return "bridge";
  return *level <= NVML_TOPOLOGY_NODE ? "node" : "system";
}

std::optional<std::size_t> Device::bar1() const {
  const auto memory = NVML_ASK(nvmlBAR1Memory_t, nvmlDeviceGetBAR1MemoryInfo, handle_);
  return memory ? std::optional<std::size_t>(memory->bar1Total) : std::nullopt;
}

std::optional<bool> Device::mig() const {
  unsigned current = 0;
  unsigned pending = 0;
  const nvmlReturn_t status = NVML_CALL(nvmlDeviceGetMigMode, handle_, &current, &pending);
  if (status == NVML_ERROR_NOT_SUPPORTED) return false;
  if (status != NVML_SUCCESS) return std::nullopt;
  return current == NVML_DEVICE_MIG_ENABLE;
}

std::optional<std::set<std::string>> Device::clock_events() const {
  using Bits = unsigned long long;
  auto bits = NVML_ASK(Bits, nvmlDeviceGetCurrentClocksEventReasons, handle_);
  if (!bits) {  // Drivers before 535 have only the older name.
    bits = ask<Bits, decltype(nvmlDeviceGetCurrentClocksEventReasons)>(
        "nvmlDeviceGetCurrentClocksThrottleReasons", handle_);
  }
  if (!bits) return std::nullopt;
  std::set<std::string> events;
  for (const auto& [bit, name] :
       {std::pair<Bits, const char*>{nvmlClocksEventReasonApplicationsClocksSetting, "clocks_set"},
        {nvmlClocksEventReasonSwPowerCap, "power_cap"},
        {nvmlClocksThrottleReasonHwSlowdown, "hardware_slowdown"},
        {nvmlClocksEventReasonSwThermalSlowdown, "software_thermal"},
        {nvmlClocksThrottleReasonHwThermalSlowdown, "hardware_thermal"},
        {nvmlClocksThrottleReasonHwPowerBrakeSlowdown, "power_brake"}}) {
    if ((*bits & bit) != 0) events.insert(name);
  }
  return events;
}

// The header of CUDA 13 marks this call as deprecated, but only newer drivers have its successor.
std::optional<int> Device::temperature() const {
  using Call = nvmlReturn_t(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned*);
  return positive(ask<unsigned, Call>("nvmlDeviceGetTemperature", handle_, NVML_TEMPERATURE_GPU));
}

ErrorCounts Device::errors(const std::vector<NvLink>& links) const {
  ErrorCounts counts;
  const auto keep = [&](const char* name, std::optional<unsigned long long> count) {
    if (count) counts[name] = *count;
  };
  for (const auto& [name, type] : {std::pair{"ecc_corrected", NVML_MEMORY_ERROR_TYPE_CORRECTED},
                                   {"ecc_uncorrected", NVML_MEMORY_ERROR_TYPE_UNCORRECTED}}) {
    keep(name, NVML_ASK(unsigned long long, nvmlDeviceGetTotalEccErrors, handle_, type,
                        NVML_VOLATILE_ECC));
  }
  keep("nvlink_corrected",
       sum_of(handle_, on_each(links, {NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
                                       NVML_FI_DEV_NVLINK_ERROR_DL_CRC, nvlink_bad_packets})));
  keep("nvlink_recoveries", sum_of(handle_, on_each(links, {NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
                                                            nvlink_recovery_events})));
  return counts;
}

XidWatch::XidWatch(const Device& device) {
  const auto events = NVML_ASK(nvmlEventSet_t, nvmlEventSetCreate);
  if (!events) return;
  events_.reset(*events, [](nvmlEventSet_t set) { NVML_CALL(nvmlEventSetFree, set); });
  if (NVML_CALL(nvmlDeviceRegisterEvents, device.handle_, nvmlEventTypeXidCriticalError, *events) !=
      NVML_SUCCESS) {
    events_.reset();
  }
}

std::optional<std::set<unsigned long long>> XidWatch::take() const {
  if (!events_) return std::nullopt;
  std::set<unsigned long long> xids;
  nvmlEventData_t event{};
  // A GPU in trouble can raise them without end.
  for (int left = 100;
       left > 0 && NVML_CALL(nvmlEventSetWait_v2, events_.get(), &event, 0) == NVML_SUCCESS;
       --left) {
    xids.insert(event.eventData);
  }
  return xids;
}

std::optional<int> Device::compute_processes() const {
  // With room for none, NVML gives the number that it would need room for.
  unsigned count = 0;
  const nvmlReturn_t status =
      NVML_CALL(nvmlDeviceGetComputeRunningProcesses_v3, handle_, &count, nullptr);
  if (status == NVML_SUCCESS) return 0;
  if (status != NVML_ERROR_INSUFFICIENT_SIZE) return std::nullopt;
  // That number may include spare room, so fetch the list to count it.
  std::vector<nvmlProcessInfo_t> processes(count + 8);
  count = processes.size();
  if (NVML_CALL(nvmlDeviceGetComputeRunningProcesses_v3, handle_, &count, processes.data()) !=
      NVML_SUCCESS) {
    return std::nullopt;
  }
  return static_cast<int>(count);
}

std::optional<std::size_t> Device::used_memory() const {
  // The first version of this call counts the driver's own reserve as used.
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  if (NVML_CALL(nvmlDeviceGetMemoryInfo_v2, handle_, &memory) != NVML_SUCCESS) return std::nullopt;
  return memory.used;
}

std::optional<int> Device::busy_percent() const {
  const auto rates = NVML_ASK(nvmlUtilization_t, nvmlDeviceGetUtilizationRates, handle_);
  return rates ? std::optional(static_cast<int>(std::max(rates->gpu, rates->memory)))
               : std::nullopt;
}

std::optional<double> Device::link_traffic_gb_per_s() const {
  const auto sent =
      NVML_ASK(unsigned, nvmlDeviceGetPcieThroughput, handle_, NVML_PCIE_UTIL_TX_BYTES);
  const auto received =
      NVML_ASK(unsigned, nvmlDeviceGetPcieThroughput, handle_, NVML_PCIE_UTIL_RX_BYTES);
  if (!sent || !received) return std::nullopt;
  return (static_cast<double>(*sent) + *received) / 1e6;  // The counters are in KB/s.
}

}  // namespace gpuxfer::nvml
