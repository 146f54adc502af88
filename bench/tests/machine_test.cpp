#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bench/machine/nvml.h"
#include "bench/machine/os.h"
#include "bench/tests/rig.h"

namespace gpuxfer {
namespace {

using testing::ElementsAre;
using testing::Field;

TEST(Discover, NumbersGpusInPciOrderAndKeepsTheNumbersOfHiddenOnes) {
  const Machine machine =
      simulate(R"({"count": 3, "reversed_order": true, "gpus": {"1": {"hidden": true}}})");
  EXPECT_THAT(machine.gpus, ElementsAre(Field(&Gpu::number, 0), Field(&Gpu::number, 2)));
  EXPECT_EQ(cuda::ordinal(machine.gpus[0].device), 1);
  EXPECT_EQ(machine.installed_gpus, 3U);
  EXPECT_NE(machine.gpus[0].id, machine.gpus[1].id);
}

TEST(Discover, LeavesWhatItCannotReadUnknown) {
  const Machine machine =
      simulate(R"({"nvml": false, "files": {"/proc/cpuinfo": "", "/proc/meminfo": "?"}})");
  EXPECT_FALSE(machine.cpu || machine.driver || machine.available_memory || machine.confidential);
  EXPECT_FALSE(machine.gpus[0].nvlinks || machine.gpus[0].seen.under_load.width);
}

TEST(Facts, ReadTheKernelsFormats) {
  sim::reset(R"({"files": {
      "/sys/devices/system/node/node1/cpulist": "0-2,8,10-11\n",
      "/proc/cpuinfo": "CPU implementer\t: 0x41\nCPU part\t: 0xd4f\n",
      "/proc/self/cgroup": "0::/job/step\n",
      "/sys/fs/cgroup/job/step/memory.max": "max\n",
      "/sys/fs/cgroup/job/memory.max": "5000\n",
      "/sys/fs/cgroup/job/memory.stat": "anon 1000\nfile 3000\n",
      "/sys/bus/pci/devices/x/numa_node": "-1\n"}})");
  EXPECT_THAT(os::cpus_of_node(1), ElementsAre(0, 1, 2, 8, 10, 11));
  EXPECT_EQ(os::cpu_model(), "Arm implementer 0x41 part 0xd4f");
  EXPECT_EQ(os::available_memory(), 4000U);
  EXPECT_FALSE(os::pci_numa_node("x"));
}

TEST(Monitor, ReadsTheLinkUnderLoad) {
  const Machine machine = simulate(R"({"gpus": {"1": {"generation": 4, "width": 8}}})");
  EXPECT_EQ(nvml::Device(machine.gpus[0].pci_address).link().generation, 1);
  EXPECT_EQ(machine.gpus[0].seen.under_load, (PcieLink{5, 16}));
  EXPECT_EQ(machine.gpus[1].seen.under_load, (PcieLink{4, 8}));
}

TEST(Monitor, TellsAnActiveNeighbourFromAnIdleOne) {
  for (const auto& [neighbour, disturbs] : std::map<std::string, bool>{{"none", false},
                                                                       {"idle", false},
                                                                       {"active", true},
                                                                       {"unlisted", true},
                                                                       {"late", true}}) {
    sim::reset(R"({"count": 1, "gpu": {"neighbour": ")" + neighbour + R"("}})");
    Machine machine = discover_host();
    discover_gpus(machine);
    Gpu& gpu = machine.gpus[0];
    Monitor monitor({&gpu});
    start(gpu);
    os::sleep(1);
    monitor.finish();
    EXPECT_EQ(gpu.seen.disturbance.has_value(), disturbs) << neighbour;
  }
}

}  // namespace
}  // namespace gpuxfer
