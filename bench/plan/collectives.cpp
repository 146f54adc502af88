#include "bench/plan/collectives.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/plan/build_case.h"
#include "bench/plan/selection.h"

namespace gpuxfer {
namespace {

constexpr std::size_t part_alignment = 16;

int ranks_of(const Machine& machine, const Request& request) {
  return request.job.tasks * static_cast<int>(gpus_of(request, machine).size());
}

// NCCL refuses two instances of one GPU, and NVIDIA's MIG guide lists it as unsupported.
bool has_mig_instances(const Machine& machine, const Request& request) {
  const auto gpus = gpus_of(request, machine);
  return gpus.size() > 1 &&
         std::ranges::any_of(gpus, [](const Gpu* gpu) { return gpu->mig == true; });
}

// Some of a machine's GPUs are listed, because others may be linked differently.
Route route_of(const Machine& machine, const Request& request) {
  Route route{.source = "all", .destination = "all"};
  route.keys = fmt::format("/ranks:{}/nodes:{}", ranks_of(machine, request), request.job.nodes);
  if (request.job.tasks > request.job.nodes)
    route.keys += fmt::format("/tasks:{}", request.job.tasks);
  const auto gpus = gpus_of(request, machine);
  const bool some = gpus.size() < std::max(machine.gpus.size(), machine.installed_gpus.value_or(0));
  for (const Gpu* gpu : gpus) {
    if (some && request.job.tasks == 1)
      route.keys += (route.legs.empty() ? "/on:" : "+") + gpu->name();
    route.legs.push_back({gpu, gpu});
  }
  return route;
}

}  // namespace

void plan_collective(Plan& plan, const Mode& mode, const Machine& machine, const Request& request) {
  const int ranks = ranks_of(machine, request);
  const std::string name(mode.name);
  if (has_mig_instances(machine, request)) {
    plan.skips.push_back({name, SkipCause::unsupported, "NCCL does not run between MIG instances"});
    return;
  }
  if (ranks < 2 || !machine.nccl) {
    plan.skips.push_back(ranks < 2 ? Skip{name, SkipCause::too_few_gpus, "it needs two GPUs"}
                                   : Skip{name, SkipCause::no_nccl, machine.why_no_nccl});
    return;
  }
  // Sizes are rounded down as nccl-tests rounds them, so that equal names mean equal work.
  const std::size_t step = mode.in_parts() ? part_alignment * ranks : sizeof(float);
  const Route route = route_of(machine, request);
  std::set<std::size_t> sizes;
  for (const std::size_t asked : sizes_of(request, mode)) {
    const std::size_t bytes = asked / step * step;
    if (bytes == 0) {
      plan.skips.push_back({case_name(mode, route, asked), SkipCause::size,
                            fmt::format("this collective needs at least {}", size_text(step))});
    } else if (sizes.insert(bytes).second) {
      Case& c = plan.cases.emplace_back(build_case(mode, route, bytes, {.layout = {bytes}}));
      c.ranks = ranks;
      c.first_rank = request.job.task * static_cast<int>(c.flows.size());
    }
  }
}

bool needs_nccl(const Machine& machine, const Request& request) {
  return ranks_of(machine, request) > 1 && !has_mig_instances(machine, request) &&
         std::ranges::any_of(modes_of(request), &Mode::is_collective);
}

}  // namespace gpuxfer
