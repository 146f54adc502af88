#include "bench/soak/soak.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "bench/machine/os.h"

namespace gpuxfer::soak {
namespace {

// Each cycle heats, goes on with the copies alone, and rests. The rest is short enough that a fault
// of ten seconds cannot hide in it.
constexpr double least_cycles = 3;
constexpr double shortest_cycle = 20;
constexpr double longest_cycle = 300;
constexpr double heated_share = 0.5;
constexpr double idle_share = 0.05;
constexpr double longest_rest = 5;
constexpr double nap_seconds = 0.005;

}  // namespace

Soak::Soak(const std::vector<const Gpu*>& gpus, const Machine& machine, const Request& request,
           Monitor& monitor)
    : load_(gpus, machine, request),
      watch_(gpus, monitor),
      history_{.asked = request.soak_seconds} {
  for (const Gpu* gpu : gpus) history_.memory[gpu->name()] = load_.memory_of(gpu);
}

// The rest comes in the middle of the cooling.
Soak::Phase Soak::phase_at(double seconds) const {
  const double cycle = std::clamp(history_.asked / least_cycles, shortest_cycle, longest_cycle);
  const double cooling = std::fmod(seconds, cycle) - (heated_share * cycle);
  if (cooling < 0) return Phase::heated;
  const double resting = cooling - ((1 - heated_share) * cycle / 2);
  return resting >= 0 && resting < std::min(idle_share * cycle, longest_rest) ? Phase::idle
                                                                              : Phase::plain;
}

std::optional<Corruption> Soak::run(const std::function<void(const std::string&)>& waiting,
                                    const std::function<void()>& each_second) {
  using Seconds = std::chrono::duration<double>;
  history_.began = Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  began_ = os::now();
  waiting_ = waiting;
  probe();  // It sizes the copies.
  while (!corruption_ && now() < history_.asked) {
    const Phase phase = phase_at(now());
    const double end = std::min(now() + 1, history_.asked);
    if (phase == Phase::idle) {
      waiting("");
      watch_.look(history_, false);
      os::sleep(std::max(0.0, end - now()));
      history_.idle_seconds += now() - history_.seconds;
    } else {
      load_.fill(phase == Phase::heated);
      watch_.look(history_, load_.uses_the_host_link());
      work_until(end, phase);
      probe();
    }
    history_.advance_to(now());
    if (!corruption_) each_second();
  }
  return corruption_;
}

double Soak::now() const { return os::now() - began_; }

// It then waits for what is under way.
void Soak::work_until(double seconds, Phase phase) {
  while (!corruption_) {
    const bool more = now() < seconds;
    if (more) load_.fill(phase == Phase::heated);
    if (Circuit* const circuit = load_.next()) {
      retire(*circuit);
    } else if (more) {
      os::sleep(nap_seconds);
    } else {
      return;
    }
  }
}

void Soak::probe() {
  load_.wait_for_the_arithmetic();
  for (Circuit& circuit : load_.circuits()) {
    for (std::size_t course = 0; course < circuit.courses() && !corruption_; ++course) {
      circuit.probe(course);
      if (!circuit.idle()) retire(circuit);
    }
  }
}

void Soak::retire(Circuit& circuit) {
  waiting_(circuit.name());
  deliveries_.clear();
  corruption_ = circuit.retire(deliveries_);
  if (corruption_) corruption_->wrong.seconds = now();
  for (const auto& [source, destination, bytes, copies, seconds] : deliveries_) {
    Track*& track = tracks_[{source, destination}];
    if (track == nullptr) track = &history_.tracks[{end_name(source), end_name(destination)}];
    track->bytes += bytes;
    track->copies += copies;
    if (seconds > 0) track->probe = static_cast<double>(bytes) / seconds / 1e9;
  }
}

void Soak::finish() {
  history_.advance_to(now());
  watch_.count(history_);
}

}  // namespace gpuxfer::soak
