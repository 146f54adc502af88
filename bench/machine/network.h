// The network's ports, as sysfs tells of them. linux/network.cpp implements it.
#pragma once

#include "bench/machine/machine.h"

namespace gpuxfer::network {

// Those of RDMA devices, and the interfaces that have a device behind them.
std::vector<NetworkPort> ports();

// Reads the counters again, into `errors_after`.
void look_again(std::vector<NetworkPort>& known);

}  // namespace gpuxfer::network
