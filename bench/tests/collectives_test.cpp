#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "bench/tests/rig.h"

namespace gpuxfer {
namespace {

std::vector<std::string> planned(const std::string& machine_json, const Request& request) {
  const Machine machine = simulate(machine_json);
  const Plan plan = make_plan(machine, request);
  std::vector<std::string> names;
  names.reserve(plan.cases.size());
  for (const Case& c : plan.cases) names.push_back(c.name);
  return names;
}

double bus_gb_per_s(const std::string& machine_json, const std::string& mode) {
  Rig rig(machine_json, {.modes = {mode}, .sizes = {1 * GiB}});
  const Case& c = rig.plan.cases.at(0);
  const int passes = c.mode->bus_passes();
  return rig.gb_per_s(c) * (passes > 0 ? passes * (c.ranks - 1.0) / c.ranks : 1);
}

TEST(Sums, AreExactInAnyOrderAndShowEachRank) {
  std::mt19937 random(1);
  for (const int ranks : {2, 3, 8, 61, 62, 1000, 16384}) {
    std::vector<int> order(ranks);
    std::iota(order.begin(), order.end(), 0);
    const Sums all = Sums::of_all(7, ranks);
    for (const std::uint64_t index : {0ULL, 1ULL, 12345ULL, 1ULL << 33U}) {
      std::ranges::shuffle(order, random);
      float total = 0;
      for (const int rank : order) {
        const float before =
            std::exchange(total, total + Sums::of_rank(7, rank, ranks).element(index));
        ASSERT_GT(total, before);
      }
      EXPECT_EQ(total, all.element(index)) << ranks;
      EXPECT_LE(total, 1 << 24);
      EXPECT_NE(Sums::of_rank(7, 0, ranks).element(index),
                Sums::of_rank(7, 1, ranks).element(index));
    }
    EXPECT_NE(all.element(0), all.element(1));
  }
}

TEST(Collectives, AreNamedForTheirRanksAndRoundedAsNcclTestsRounds) {
  EXPECT_THAT(planned(R"({"count": 3})",
                      {.modes = {"nccl_all_gather", "nccl_reduce"}, .sizes = {4096, 4099}}),
              testing::ElementsAre("nccl_all_gather/src:all/dst:all/bytes:4080/ranks:3/nodes:1",
                                   "nccl_reduce/src:all/dst:all/bytes:4096/ranks:3/nodes:1"));
  EXPECT_THAT(
      planned(R"({"count": 4})", {.modes = {"nccl_reduce"}, .devices = {3, 1}, .sizes = {8}}),
      testing::ElementsAre("nccl_reduce/src:all/dst:all/bytes:8/ranks:2/nodes:1/on:gpu1+gpu3"));
  EXPECT_THAT(planned(R"({"count": 4})",
                      {.modes = {"nccl_reduce"}, .sizes = {8}, .job = {.tasks = 2, .nodes = 2}}),
              testing::ElementsAre("nccl_reduce/src:all/dst:all/bytes:8/ranks:8/nodes:2"));
}

TEST(Collectives, JoinTheProfilesAndRunAfterTheCopies) {
  for (const auto& [profile, modes, largest] :
       {std::tuple{"quick", 1U, 256 * MiB}, {"default", 7U, 1 * GiB}, {"full", 7U, 1 * GiB}}) {
    const Machine machine = simulate("{}");
    const Plan plan = make_plan(machine, {.profile = profile});
    std::map<std::string_view, std::set<std::size_t>> sizes;
    for (const Case& c : plan.cases) {
      EXPECT_TRUE(c.mode->is_collective() || sizes.empty()) << c.name;
      if (c.mode->is_collective()) sizes[c.mode->name].insert(c.bytes);
    }
    EXPECT_EQ(sizes.size(), modes);
    EXPECT_TRUE(sizes.contains("nccl_all_reduce"));
    for (const auto& [mode, some] : sizes) {
      EXPECT_EQ(*some.begin(), 4 * KiB);
      EXPECT_EQ(*some.rbegin(), largest);
    }
  }
}

TEST(Collectives, GiveWayToCopiesWhereMemoryIsShort) {
  const Machine machine = simulate(R"({"gpu": {"memory_mib": 4096}})");
  const Plan plan = make_plan(machine, {});
  ASSERT_EQ(plan.skips.size(), 7U);
  for (const Skip& skip : plan.skips) {
    EXPECT_EQ(skip.cause, SkipCause::memory);
    EXPECT_THAT(skip.name, testing::MatchesRegex("nccl_.*bytes:1073741824.*"));
  }
}

TEST(Collectives, ReachWhatPublicLogsShowAndFollowTheLinks) {
  EXPECT_NEAR(bus_gb_per_s(R"({"count": 8})", "nccl_all_reduce"), 478, 8);
  EXPECT_NEAR(bus_gb_per_s(R"({"count": 8, "nccl": {"nvls": false}})", "nccl_all_reduce"), 367, 8);
  for (const char* mode : {"nccl_all_gather", "nccl_reduce_scatter", "nccl_all_to_all",
                           "nccl_broadcast", "nccl_reduce", "nccl_send_recv"}) {
    EXPECT_NEAR(bus_gb_per_s(R"({"count": 4})", mode), 365, 12) << mode;
    // The slowest rank's time counts, and that is not the first.
    EXPECT_NEAR(bus_gb_per_s(R"({"count": 4, "gpus": {"2": {"nvlinks_down": 9}}})", mode), 183, 8)
        << mode;
  }
}

TEST(Collectives, FindOneWrongByteOnTheLastRank) {
  for (const Mode& mode : modes()) {
    if (!mode.is_collective() || mode.collective == Collective::reduce) continue;
    Rig rig(R"({"count": 4, "faults": [{"effect": "short", "engine": "nccl", "gpus": [2, 3]}]})",
            {.modes = {std::string(mode.name)}, .sizes = {64 * KiB}});
    try {
      rig.meter.sample(rig.plan.cases.at(0));
      ADD_FAILURE() << mode.name;
    } catch (const WrongData& wrong) {
      EXPECT_EQ(wrong.bytes.count, 1U) << mode.name;
      EXPECT_EQ(wrong.destination, mode.collective == Collective::all_to_all ? "gpu2" : "gpu3");
    }
  }
}

TEST(Collectives, TellOfAnErrorThatNcclReportsLater) {
  Rig rig(R"({"faults": [{"effect": "error", "engine": "nccl", "code": 6, "from_bytes": 4096}]})",
          {.modes = {"nccl_all_reduce"}, .sizes = {4 * KiB}});
  EXPECT_THAT([&] { rig.meter.sample(rig.plan.cases.at(0)); },
              testing::Throws<nccl::Error>(testing::Property(&nccl::Error::code, 6)));
}

}  // namespace
}  // namespace gpuxfer
