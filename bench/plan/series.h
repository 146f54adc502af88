// The untimed copies that follow the samples. A sample verifies only the last of its many copies,
// so these are what finds corruption that comes and goes.
#pragma once

#include <cstdint>
#include <vector>

#include "bench/plan/plan.h"

namespace gpuxfer {

// Copies of one kind in one direction, each with a new pattern and each verified.
struct Series {
  Mode mode;
  Flow flow;
  std::vector<PeerSetting> peer_settings;
  std::size_t largest = 0;
  std::size_t copies = 0;

  [[nodiscard]] Case copy_of(std::size_t bytes) const;  // It points into the series.
};

// At least `copies` on each path of the plan, in the buffers and the order of its cases.
std::vector<Series> series_of(const Plan& plan, std::size_t copies);

// A number that looks random, and is always the same for one `seed`.
std::uint64_t scrambled(std::uint64_t seed);

// From 1 byte to 16 MiB, with any alignment. Nine in ten are below 256 KiB, and so cost little.
std::size_t mixed_size(std::uint64_t seed);

}  // namespace gpuxfer
