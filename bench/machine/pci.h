// The PCI tree, as far as it can be read without root. linux/pci.cpp implements it.
#pragma once

#include "bench/machine/machine.h"

namespace gpuxfer::pci {

// The device at this address, and then each bridge above it.
std::vector<PciDevice> path_of(const std::string& address);

// Advanced Error Reporting's totals over a path.
ErrorCounts errors_on(const std::vector<PciDevice>& path);

std::optional<int> nvswitches();

// The GPUs on the bus that are of a listed one's kind, and that the driver does not list.
struct Unlisted {
  std::vector<LostGpu> lost;
  int withheld = 0;
};
Unlisted gpus_beside(const std::vector<std::string>& listed);

}  // namespace gpuxfer::pci
