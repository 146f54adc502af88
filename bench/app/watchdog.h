#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "bench/record/evidence.h"

namespace gpuxfer {

// Watches from its own thread for a deadline, Ctrl-C or SIGTERM. A call into a wedged driver cannot
// be cancelled, so `give_up` must save what there is and end the process.
class Watchdog {
 public:
  explicit Watchdog(std::function<void(const Failure&)> give_up);

  // `name` is the case, or empty for the work before and after the cases.
  void expect(const std::string& name, double seconds);

 private:
  void watch(const std::stop_token& stop);

  std::function<void(const Failure&)> give_up_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::string name_;
  double seconds_ = 0;
  std::chrono::steady_clock::time_point since_;
  std::jthread thread_;
};

}  // namespace gpuxfer
