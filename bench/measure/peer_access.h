#pragma once

#include <vector>

#include "bench/plan/case.h"

namespace gpuxfer {

// Holds peer access as a case needs it. Access outlives whatever enabled it, so each change is
// undone before the next and at the end.
class PeerAccessScope {
 public:
  PeerAccessScope() = default;
  PeerAccessScope(const PeerAccessScope&) = delete;
  PeerAccessScope& operator=(const PeerAccessScope&) = delete;
  ~PeerAccessScope();

  // Does nothing when these settings are in force already.
  void require(const std::vector<PeerSetting>& settings);

 private:
  void restore();

  std::vector<PeerSetting> in_force_;
  std::vector<PeerSetting> undo_;
};

}  // namespace gpuxfer
