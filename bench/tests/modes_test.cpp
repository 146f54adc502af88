// Every row of the table of modes.
#include <gtest/gtest.h>

#include <algorithm>
#include <regex>
#include <set>

#include "bench/plan/ceiling.h"
#include "bench/tests/rig.h"

namespace gpuxfer {
namespace {

std::vector<const Mode*> all_modes() {
  std::vector<const Mode*> all;
  for (const Mode& mode : modes()) all.push_back(&mode);
  return all;
}

class EveryMode : public testing::TestWithParam<const Mode*> {
 protected:
  static Request request(std::vector<std::size_t> sizes) {
    return {.modes = {std::string(GetParam()->name)}, .sizes = std::move(sizes)};
  }
};
INSTANTIATE_TEST_SUITE_P(, EveryMode, testing::ValuesIn(all_modes()),
                         [](const auto& test) { return std::string(test.param->name); });

TEST_P(EveryMode, IsVerifiedAndStaysUnderItsCeiling) {
  static const std::regex name(
      R"([a-z0-9_]+/src:(host|all|gpu\d)/dst:(host|all|gpu\d)/bytes:\d+(/[a-z]+:[0-9x]+)*)");
  // Within a GPU, only a size that the cache cannot hold has a ceiling.
  const std::size_t beyond_l2 = GetParam()->path() == Path::local ? 64 * MiB : 1;
  for (const char* machine : {R"({"count": 3, "reversed_order": true, "numa_nodes": 2})",
                              R"({"count": 2, "nvlink": "none"})"}) {
    Rig rig(machine, request({1, 8, 4099, 64 * KiB, (5 * MiB) + 1, beyond_l2}));
    ASSERT_FALSE(rig.plan.cases.empty());
    int bounded = 0;
    for (const Case& c : rig.plan.cases) {
      EXPECT_TRUE(std::regex_match(c.name, name)) << c.name;
      const double speed = rig.gb_per_s(c);
      EXPECT_GT(speed, 0) << c.name;
      if (const auto ceiling = ceiling_gb_per_s(c)) {
        EXPECT_LE(speed, *ceiling) << c.name;
        ++bounded;
      }
    }
    const EngineTraits& engine = GetParam()->traits();
    EXPECT_EQ(bounded == 0, engine.latency || engine.managed || GetParam()->by_cpu() ||
                                GetParam()->is_collective());
    for (const Skip& skip : rig.plan.skips) EXPECT_EQ(skip.cause, SkipCause::size) << skip.name;
  }
}

TEST_P(EveryMode, NoticesWhenZerosArrive) {
  if (GetParam()->from == Memory::none) GTEST_SKIP() << "it has no source, so nothing arrives";
  if (GetParam()->by_cpu()) GTEST_SKIP() << "it crosses no link, and host_test.cpp damages it";
  Rig rig(R"({"faults": [{"effect": "zeros"}]})", request({4 * KiB}));
  ASSERT_FALSE(rig.plan.cases.empty());
  for (const Case& c : rig.plan.cases) EXPECT_THROW(rig.meter.sample(c), WrongData) << c.name;
}

TEST_P(EveryMode, KeepsItsQueueShortAndItsBatchIndependentOfTheMachine) {
  const Machine fast = simulate(R"({"count": 8})");
  const Machine slow = simulate(R"({"count": 8, "gpu": {"width": 1, "memory_gb_per_s": 10}})");
  const Plan plan = make_plan(fast, request({}));
  const Plan other = make_plan(slow, request({}));
  ASSERT_FALSE(plan.cases.empty());
  ASSERT_EQ(plan.cases.size(), other.cases.size());
  for (std::size_t i = 0; i < plan.cases.size(); ++i) {
    const Case& c = plan.cases[i];
    const auto flows = std::ranges::count(c.flows, c.flows[0].driver, &Flow::driver);
    EXPECT_LT((c.warm_ups + c.batch) * flows, 100U) << c.name;
    EXPECT_EQ(c.batch, other.cases[i].batch) << c.name;
    EXPECT_TRUE(c.clock == Clock::host || !c.mode->has(Memory::pageable)) << c.name;
  }
}

TEST(Engines, EachHasOneRowAndItsOwnName) {
  std::set<Engine> rows;
  std::set<std::string_view> names;
  for (const EngineTraits& row : engines()) {
    EXPECT_TRUE(rows.insert(row.engine).second) << row.name;
    EXPECT_TRUE(names.insert(row.name).second) << row.name;
  }
  for (const Mode& mode : modes()) EXPECT_TRUE(rows.contains(mode.engine)) << mode.name;
}

TEST(OptIn, AnyModeCanBeAndIsThenPickedOnlyByItsNameOrKeyword) {
  Mode mode{.name = "h2d_risky_copy", .tier = Tier::opt_in};
  EXPECT_TRUE(picks("h2d_risky_copy", mode));
  EXPECT_FALSE(picks("*risky*", mode));
  mode.keyword = "risky";
  EXPECT_TRUE(picks("*risky*", mode));
  EXPECT_FALSE(picks("d2h_risky*", mode));
  EXPECT_FALSE(picks("h2d_*", mode));
  EXPECT_FALSE(picks("*", mode));
}

}  // namespace
}  // namespace gpuxfer
