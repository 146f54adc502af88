#include "bench/plan/replay.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "bench/plan/build_case.h"

namespace gpuxfer {
namespace {

using Gpus = std::vector<const Gpu*>;

// Each GPU sends to the next and then to the one before, so that no two send to one at first.
std::vector<Leg> legs_between_neighbours(const Gpus& gpus, bool periodic) {
  std::vector<Leg> legs;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    if (periodic || i + 1 < gpus.size()) legs.push_back({gpus[i], gpus[(i + 1) % gpus.size()]});
    if (periodic || i > 0) {
      legs.push_back({gpus[i], gpus[(i + gpus.size() - 1) % gpus.size()], true});
    }
  }
  return legs;
}

std::vector<Leg> legs_of(Phase phase, const Mode& mode, const Gpus& gpus, bool periodic) {
  if (phase == Phase::exchange) {
    const bool possible = (mode.path() == Path::peer) == (gpus.size() > 1);
    return possible ? legs_between_neighbours(gpus, periodic) : std::vector<Leg>{};
  }
  std::vector<Leg> legs;
  for (const Gpu* gpu : gpus) {
    if (mode.traits().lifetime && on_host(mode.to)) legs.push_back({gpu, gpu});
    legs.push_back({on_host(mode.from) ? nullptr : gpu, on_host(mode.to) ? nullptr : gpu});
  }
  return legs;
}

Route route_of(Phase phase, const Mode& mode, const Gpus& gpus, const Script& script) {
  std::vector<std::string> names;
  for (const Gpu* gpu : gpus) names.push_back(gpu->name());
  const std::string end = gpus.size() > 1 ? "all" : names.front();
  return {phase == Phase::upload ? "host" : end, phase == Phase::write_back ? "host" : end,
          legs_of(phase, mode, gpus, script.periodic),
          fmt::format("/on:{}/job:{}", fmt::join(names, "+"), script.job)};
}

}  // namespace

std::vector<Case> replayed_cases(const Script& script, const Gpus& gpus) {
  std::vector<Case> cases;
  for (const auto& [phase, mode] : script.modes) {
    const Route route = route_of(phase, mode, gpus, script);
    for (const Step& step : script.steps) {
      if (step.phase != phase || route.legs.empty()) continue;
      const Geometry geometry =
          phase == Phase::exchange ? halo_geometry(step.layout) : Geometry{{step.layout.width}};
      cases.push_back(build_case(mode, route, step.layout.payload(), geometry));
    }
  }
  return cases;
}

}  // namespace gpuxfer
