// The simulated machine's PCI devices in sysfs.
#pragma once

#include <map>
#include <string>

namespace gpuxfer::sim {

// The files of the device that `path` lies in, by their paths.
std::map<std::string, std::string> pci_files(const std::string& path);

// Those under /proc/driver/nvidia.
std::map<std::string, std::string> driver_files();

}  // namespace gpuxfer::sim
