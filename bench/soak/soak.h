// Keeps every path busy for a long time, and verifies every copy.
#pragma once

#include <functional>

#include "bench/soak/load.h"
#include "bench/soak/watch.h"

namespace gpuxfer::soak {

class Soak {
 public:
  // Allocates. Throws cuda::Error and UsageError.
  Soak(const std::vector<const Gpu*>& gpus, const Machine& machine, const Request& request,
       Monitor& monitor);

  // Ends early at the first wrong bytes, and gives them. It calls `waiting` with the name of what
  // it is about to wait for, and `each_second` once the history is up to date.
  std::optional<Corruption> run(const std::function<void(const std::string&)>& waiting,
                                const std::function<void()>& each_second);

  // The last look, however the run has ended.
  void finish();

  [[nodiscard]] const History& history() const { return history_; }

 private:
  enum class Phase { heated, plain, idle };

  [[nodiscard]] Phase phase_at(double seconds) const;
  [[nodiscard]] double now() const;

  // Each of these ends at the first wrong bytes.
  void retire(Circuit& circuit);
  void work_until(double seconds, Phase phase);
  void probe();

  Load load_;
  Watch watch_;
  History history_;
  double began_ = 0;
  std::function<void(const std::string&)> waiting_;
  std::optional<Corruption> corruption_;
  std::vector<Delivery> deliveries_;
  std::map<std::pair<const Gpu*, const Gpu*>, Track*> tracks_;
};

}  // namespace gpuxfer::soak
