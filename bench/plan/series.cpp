#include "bench/plan/series.h"

#include <algorithm>
#include <tuple>

#include "bench/plan/build_case.h"

namespace gpuxfer {
namespace {

// Through the host, a copy between peers uses only links that have series of their own.
constexpr std::size_t staged_share = 4;

using Ends = std::tuple<const Gpu*, const Gpu*, bool>;  // With whether a peer copy is staged.

Ends ends_of(const Mode& mode, const Flow& flow) {
  const bool staged = mode.path() == Path::peer && mode.peer_access == PeerAccess::off;
  return {flow.source, flow.destination, staged};
}

bool has_two_buffers(const Case& c) {
  const Flow& flow = c.flows.front();
  return flow.from.pool.memory != Memory::none && flow.to.pool.memory != Memory::none &&
         !c.mode->traits().managed && !c.mode->is_collective() && c.mode->fan != Fan::replay;
}

bool is_main_copy(const Mode& mode) {
  return mode.tier == Tier::quick && mode.traits().control == Control::none && !mode.duplex &&
         !mode.has(Memory::pageable);
}

// Any other mode only lends its buffers to a flat copy.
Mode flattened(Mode mode) {
  mode.engine = mode.engine == Engine::kernel ? Engine::kernel : Engine::memcpy;
  mode.shape = Shape::flat;
  return mode;
}

// The main copies on each path, or else the first mode that uses it.
std::map<Ends, std::vector<const Mode*>> modes_by_path(const Plan& plan) {
  std::map<Ends, std::vector<const Mode*>> chosen;
  for (const bool main : {true, false}) {
    for (const Case& c : plan.cases) {
      if (!has_two_buffers(c) || is_main_copy(*c.mode) != main) continue;
      for (const Flow& flow : c.flows) {
        auto& modes = chosen[ends_of(*c.mode, flow)];
        if (modes.empty() || (main && std::ranges::count(modes, c.mode) == 0))
          modes.push_back(c.mode);
      }
    }
  }
  return chosen;
}

}  // namespace

Case Series::copy_of(std::size_t bytes) const {
  const Geometry geometry = geometry_of(Shape::flat, bytes);
  const Route route{end_name(flow.source), end_name(flow.destination)};
  Case c{&mode, case_name(mode, route, bytes), bytes, geometry, {flow}, peer_settings};
  c.flows.front().geometry = geometry;
  return c;
}

std::vector<Series> series_of(const Plan& plan, std::size_t copies) {
  auto chosen = modes_by_path(plan);
  std::vector<Series> all;
  std::map<std::pair<Ends, const Mode*>, std::size_t> places;
  for (const Case& c : plan.cases) {
    for (const Flow& flow : c.flows) {
      const Ends ends = ends_of(*c.mode, flow);
      if (!chosen.contains(ends) || std::ranges::count(chosen[ends], c.mode) == 0) continue;
      const auto [place, is_new] = places.try_emplace({ends, c.mode}, all.size());
      if (is_new) all.emplace_back();
      const bool aside =
          std::get<2>(ends) && chosen.contains({flow.source, flow.destination, false});
      const std::size_t shares = chosen[ends].size() * (aside ? staged_share : 1);
      if (const std::size_t bytes = c.geometry.layout.payload();
          bytes > all[place->second].largest) {
        all[place->second] = {flattened(*c.mode), flow, c.peer_settings, bytes,
                              (copies + shares - 1) / shares};
      }
    }
  }
  return all;
}

std::uint64_t scrambled(std::uint64_t seed) {
  const Pattern pattern{.seed = 1};
  return pattern.word(pattern.word(pattern.word(seed)));
}

std::size_t mixed_size(std::uint64_t seed) {
  const std::uint64_t draw = scrambled(seed);
  const std::uint64_t percentile = draw % 100;
  // Sizes of each power of two are equally likely within each of the three ranges.
  const std::uint64_t octaves = draw >> 8U;
  const std::uint64_t large = percentile < 2 ? 21 : 18;
  const std::uint64_t least = 1ULL << (percentile < 10 ? large + (octaves % 3) : octaves % 18);
  return least + ((draw >> 32U) % least);
}

}  // namespace gpuxfer
