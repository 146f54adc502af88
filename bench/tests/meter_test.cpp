// The timing loop, and the mistakes that it must catch.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bench/tests/rig.h"

namespace gpuxfer {
namespace {

using testing::HasSubstr;

Request one(const std::string& mode, std::size_t bytes) {
  return {.modes = {mode}, .sizes = {bytes}};
}

WrongData wrong_data(const std::string& machine, const Request& request) {
  Rig rig(machine, request);
  try {
    rig.meter.sample(rig.plan.cases.at(0));
  } catch (const WrongData& wrong) {
    return wrong;
  }
  throw std::logic_error("the fault went unnoticed");
}

TEST(Caught, ACopyOneByteShort) {
  for (const char* mode :
       {"h2d_pinned", "d2h_pageable", "d2d_kernel", "p2p_memcpy", "d2h_misaligned"}) {
    const WrongData wrong = wrong_data(R"({"faults": [{"effect": "short"}]})", one(mode, 1000003));
    EXPECT_EQ(wrong.bytes.first, 1000002) << mode;
    EXPECT_EQ(wrong.bytes.count, 1U) << mode;
    EXPECT_EQ(wrong.bytes.what, "untouched") << mode;
  }
}

TEST(Caught, ACopyOneByteLong) {
  const WrongData wrong =
      wrong_data(R"({"faults": [{"effect": "overrun"}]})", one("h2d_pinned", 4096));
  EXPECT_EQ(wrong.bytes.first, 4096);
  EXPECT_THAT(wrong.what(), HasSubstr("outside the copy that changed: 1"));
}

TEST(Caught, ACopyThatLandsOnTheWrongGpu) {
  for (const char* mode : {"h2d_pinned", "p2p_memcpy", "p2p_kernel_write"}) {
    const WrongData wrong = wrong_data(R"({"faults": [{"effect": "wrong_gpu"}]})", one(mode, 4096));
    EXPECT_EQ(wrong.bytes.count, 4096U) << mode;
    EXPECT_EQ(wrong.bytes.what, "untouched") << mode;
  }
}

TEST(Caught, PeerAccessEnabledTheWrongWayRound) {
  for (const char* mode : {"p2p_kernel_read", "p2p_kernel_write"}) {
    Rig rig(R"({"reverse_peer_access": true})", one(mode, 4096));
    try {
      rig.meter.sample(rig.plan.cases.at(0));
      ADD_FAILURE() << mode;
    } catch (const cuda::Error& error) {
      EXPECT_EQ(error.code(), cudaErrorIllegalAddress);
    }
    EXPECT_FALSE(rig.meter.recover());
  }
}

TEST(Caught, AMissingSynchronise) {
  const std::string machine = R"({"skip_synchronize": true, "nvml": false})";
  EXPECT_EQ(wrong_data(machine, one("d2h_latency", 4096)).bytes.what, "untouched");
  Rig rig(machine, one("h2d_pinned", 4096));
  EXPECT_THROW(rig.meter.sample(rig.plan.cases.at(0)), cuda::Error);
}

TEST(Caught, OneOfThePeerPathsAlone) {
  const std::string machine =
      R"({"faults": [{"effect": "ones", "path": "peer", "engine": "kernel", "access": "read"}]})";
  const WrongData wrong = wrong_data(machine, one("p2p_kernel_read", 4096));
  EXPECT_EQ(wrong.source, "gpu1");
  EXPECT_EQ(wrong.destination, "gpu0");
  EXPECT_EQ(wrong.bytes.what, "0xFF");
  EXPECT_GT(Rig(machine, one("p2p_kernel_write", 4096)).first_gb_per_s(), 0);
}

TEST(Caught, LaunchesThatBlock) {
  Rig rig(R"({"blocking_launches": true})", one("h2d_pinned", 4096));
  EXPECT_THROW(rig.meter.sample(rig.plan.cases.at(0)), GateFailure);
}

// The simulated link is PCIe 5 x16 with 87% payload, and has a latency of 2.6 µs.
TEST(Meter, MeasuresTheLinkAndNotTheCalls) {
  EXPECT_NEAR(Rig(R"({"noise": 0})", one("h2d_pinned", 256 * MiB)).first_gb_per_s(), 54.79, 0.02);
  Rig small(R"({"noise": 0})", one("h2d_pinned", 1));
  EXPECT_NEAR(small.meter.sample(small.plan.cases.at(0)), 2.6e-6, 1e-9);
}

TEST(Meter, CountsDuplexBothWaysAndALocalCopyOnce) {
  EXPECT_NEAR(Rig(R"({"noise": 0})", one("duplex_pinned", 256 * MiB)).first_gb_per_s(), 2 * 54.79,
              0.05);
  EXPECT_NEAR(Rig(R"({"noise": 0})", one("d2d_memcpy", 1 * GiB)).first_gb_per_s(), 3350 * 0.9 / 2,
              5);
}

TEST(Meter, SeesGpusContendForAnUplink) {
  const Request all = one("h2d_all", 64 * MiB);
  EXPECT_NEAR(Rig(R"({"noise": 0, "count": 4})", all).first_gb_per_s(), 4 * 54.8, 1);
  EXPECT_NEAR(Rig(R"({"noise": 0, "count": 4, "gpus_per_switch": 2})", all).first_gb_per_s(),
              2 * 55, 1);
}

TEST(Meter, CopiesMoreThanFourGibibytes) {
  const std::size_t bytes = (5 * GiB) + 1;
  EXPECT_GT(Rig("{}", one("d2h_kernel", bytes)).first_gb_per_s(), 50);
  EXPECT_EQ(
      wrong_data(R"({"faults": [{"effect": "short"}]})", one("d2h_kernel", bytes)).bytes.first,
      5 * GiB);
}

TEST(Meter, UsesTheHostClockInConfidentialMode) {
  EXPECT_NEAR(Rig(R"({"confidential": true})", one("h2d_pinned", 64 * MiB)).first_gb_per_s(), 5,
              0.1);
}

TEST(PeerAccess, IsSetForEachCaseAndRestored) {
  const std::set<std::pair<int, int>> before{{0, 1}};
  {
    Rig rig("{}",
            {.modes = {"p2p_memcpy", "p2p_memcpy_no_access", "h2d_pinned"}, .sizes = {64 * MiB}});
    cuda::select(cuda::Device{0});
    cuda::check(cudaDeviceEnablePeerAccess(1, 0));
    for (int round = 0; round < 2; ++round) {
      for (const Case& c : rig.plan.cases) {
        EXPECT_EQ(rig.gb_per_s(c) > 300, c.mode->name == "p2p_memcpy") << c.name;
        if (c.mode->path() == Path::host) {
          EXPECT_EQ(sim::world().peer_access, before);
        }
      }
    }
  }
  EXPECT_EQ(sim::world().peer_access, before);
}

TEST(PeerAccess, ChangesOneDirectionAtATime) {
  Rig rig("{}",
          {.modes = {"p2p_kernel_read", "p2p_memcpy", "p2p_memcpy_no_access"}, .sizes = {4096}});
  for (const Case& c : rig.plan.cases) {
    rig.meter.sample(c);
    std::set<std::pair<int, int>> wanted;
    for (const auto& [from, to, enabled] : c.peer_settings) {
      if (enabled) wanted.emplace(from->number, to->number);
    }
    EXPECT_EQ(sim::world().peer_access, wanted) << c.name;
  }
  constexpr double simulated_change = 2e-3;
  EXPECT_NEAR(rig.spent.seconds().at(Activity::peer_access), 3 * simulated_change, 1e-4);
}

TEST(TimeSpent, BooksEverySecondAndOnlyTheBatchAsTimed) {
  Rig rig("{}", one("h2d_pinned", 256 * MiB));
  rig.spent = {};
  const double began = os::now();
  const double copy = rig.meter.sample(rig.plan.cases.at(0));
  double booked = 0;
  for (const auto& [activity, seconds] : rig.spent.seconds()) booked += seconds;
  EXPECT_NEAR(booked, os::now() - began, 1e-9);
  EXPECT_NEAR(rig.spent.seconds().at(Activity::timed), copy, 1e-9);
  EXPECT_GT(rig.spent.seconds().at(Activity::painting), 0);
}

TEST(PeerAccess, StaysWithinEightPeersWithoutNvSwitch) {
  Rig rig(R"({"count": 10, "nvlink": "none"})",
          {.modes = {"p2p_memcpy", "p2p_ring", "p2p_all_to_all"}, .sizes = {4096}});
  EXPECT_EQ(rig.plan.cases.size(), 90U + 1);
  for (const Case& c : rig.plan.cases) EXPECT_GT(rig.meter.sample(c), 0);
  ASSERT_EQ(rig.plan.skips.size(), 1U);
  EXPECT_THAT(rig.plan.skips[0].reason, HasSubstr("8 peers"));
}

}  // namespace
}  // namespace gpuxfer
