// Where a process's time goes. Only the timed operations are the measurement.
#pragma once

#include <map>
#include <utility>

#include "bench/machine/os.h"

namespace gpuxfer {

enum class Activity {
  starting,     // The driver, the contexts and the machine's facts.
  allocating,   // Every pool.
  nccl,         // Its start, its connections and its end.
  peer_access,  // Changing it.
  painting,     // With all else that an operation sets up.
  timed,
  untimed,  // Warming up, and queueing behind the gate.
  verifying,
  series,    // The untimed copies that are all verified, as are a soak's.
  watching,  // The monitor, and writing the rows.
};

class TimeSpent {
 public:
  // Books the time since the last call.
  void lap(Activity activity) {
    const double now = os::now();
    seconds_[activity] += now - std::exchange(last_, now);
  }

  // The same for a batch, of which the clock took in `timed` seconds.
  void batch(double timed) {
    lap(Activity::untimed);
    seconds_[Activity::untimed] -= timed;
    seconds_[Activity::timed] += timed;
  }

  [[nodiscard]] const std::map<Activity, double>& seconds() const { return seconds_; }

 private:
  double last_ = os::now();
  std::map<Activity, double> seconds_;
};

}  // namespace gpuxfer
