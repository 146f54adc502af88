// Dates what the driver says of the GPUs during a soak. `gpuxfer` decides which of it is a fault.
#pragma once

#include "bench/machine/monitor.h"
#include "bench/soak/history.h"

namespace gpuxfer::soak {

class Watch {
 public:
  Watch(const std::vector<const Gpu*>& gpus, Monitor& monitor);

  // Call it once a second. An idle link slows down to save power, so only a `loaded` one is read.
  void look(History& history, bool loaded);

  // The counters take longer to read, so `look` does this only now and then.
  void count(History& history);

 private:
  struct Watched {
    const Gpu* gpu;
    nvml::Device device;
    ErrorCounts counted;
    std::set<unsigned long long> xids;
    std::optional<double> link_low_since;
  };

  static void look_at_the_link(Watched& one, History& history);

  std::vector<Watched> watched_;
  Monitor& monitor_;
  double last_look_ = 0;
  double last_count_ = 0;
};

}  // namespace gpuxfer::soak
