// A simulated machine, discovered and started as the product does it.
#pragma once

#include <algorithm>
#include <string>

#include "bench/machine/discover.h"
#include "bench/machine/monitor.h"
#include "bench/measure/meter.h"
#include "bench/plan/plan.h"
#include "bench/plan/selection.h"
#include "bench/tests/sim/world.h"

namespace gpuxfer {

inline Machine simulate(const std::string& json_text) {
  sim::reset(json_text);
  Machine machine = discover_host();
  discover_gpus(machine);
  for (Gpu& gpu : machine.gpus) {
    start(gpu);
    gpu.seen.under_load = link_under_load(gpu);
  }
  if (sim::world().spec.nccl.version != 0) machine.nccl = nccl::usual_library().facts();
  return machine;
}

struct Rig {
  Rig(const std::string& json_text, const Request& request)
      : machine(simulate(json_text)),
        plan(make_plan(machine, request)),
        communicator(nccl::usual_library(), gpus_of(request, machine), {}),
        meter(gpus_of(request, machine), plan.pools(), spent, &communicator) {
    if (std::ranges::any_of(plan.cases, &Mode::is_collective, &Case::mode)) communicator.join();
  }

  double gb_per_s(const Case& c) {
    return static_cast<double>(c.payload()) / meter.sample(c) / 1e9;
  }
  double first_gb_per_s() { return gb_per_s(plan.cases.at(0)); }

  Machine machine;
  Plan plan;
  Communicator communicator;
  TimeSpent spent;
  Meter meter;
};

}  // namespace gpuxfer
