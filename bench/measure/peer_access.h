#pragma once

#include <optional>
#include <set>
#include <vector>

#include "bench/plan/case.h"

namespace gpuxfer {

// Holds peer access as a case needs it. Access outlives whatever enabled it, so each change is
// undone when a case no longer needs it, and at the end.
class PeerAccessScope {
 public:
  PeerAccessScope() = default;
  PeerAccessScope(const PeerAccessScope&) = delete;
  PeerAccessScope& operator=(const PeerAccessScope&) = delete;
  ~PeerAccessScope();

  // Changes only what differs from the last settings, because each change remaps memory.
  void require(const std::vector<PeerSetting>& settings);

 private:
  std::optional<std::vector<PeerSetting>> in_force_;  // Unknown after a change has failed.
  std::set<PeerSetting> undo_;
};

}  // namespace gpuxfer
