// The parts of a session that verify every copy: the series after the samples, and a soak.
#include <chrono>
#include <iostream>
#include <utility>

#include "bench/app/failure.h"
#include "bench/app/session.h"
#include "bench/machine/os.h"
#include "bench/plan/selection.h"
#include "bench/plan/series.h"
#include "bench/soak/soak.h"

namespace gpuxfer {
namespace {

using Wall = std::chrono::steady_clock;
constexpr std::chrono::seconds between_snapshots(10);
constexpr double seconds_between_lines = 60;

// `gpuxfer` gives each process its number, and says how many share the run's copies.
std::uint64_t number_in(const char* variable, std::uint64_t otherwise) {
  const std::string text = os::environment(variable).value_or("");
  return text.empty() ? otherwise : std::strtoull(text.c_str(), nullptr, 10);
}

}  // namespace

void Session::verify_the_paths() {
  if (std::exchange(verified_the_paths_, true)) return;
  const std::size_t processes = std::max<std::size_t>(1, number_in("GPUXFER_PROCESSES", 1));
  const std::size_t copies =
      (profile_of(options_.request).verified_copies + processes - 1) / processes;
  std::uint64_t seed = scrambled(number_in("GPUXFER_PROCESS", 0));
  for (const Series& series : series_of(plan_, copies)) {
    // After a failure, more copies would add nothing, and could hang the driver.
    if (!failed_.empty()) return;
    Case c = series.copy_of(series.largest);
    try {
      yield_to_other_work();
      for (std::size_t copy = 0; copy < series.copies; ++copy) {
        c = series.copy_of(std::min(mixed_size(++seed), series.largest));
        watchdog_.expect(c.name, options_.deadline_seconds, "the transfer");
        meter_->copy_once(c, scrambled(~seed));
        note_verified(c.bytes, 1);
      }
      monitor_->glance();
    } catch (const std::exception& error) {
      Failure failure = failure_of(c.name, error);
      if (failure.wrong) failure.wrong->untimed = true;
      journal_.fail(failure);
      collectives_stopped_ = "not run: an earlier copy failed";
      if (failure.kind != FailureKind::busy) draw_consequences(c, failure);
      return;
    }
    spent_.lap(Activity::series);
  }
}

void Session::note_verified(std::size_t bytes, std::size_t copies) {
  journal_.with([&](Evidence& evidence) {
    evidence.bytes_verified += bytes;
    evidence.copies_verified += copies;
  });
}

void Session::soak() {
  std::string under_way;
  std::optional<soak::Soak> soak;
  const auto record = [&] {
    publish();
    journal_.with([&](Evidence& evidence) {
      evidence.soak = soak->history();
      evidence.bytes_verified = evidence.copies_verified = 0;
      for (const auto& [name, track] : evidence.soak->tracks) {
        evidence.bytes_verified += track.bytes;
        evidence.copies_verified += track.copies;
      }
    });
  };
  const auto waiting = [&](const std::string& name) {
    watchdog_.expect(under_way = name, options_.deadline_seconds, "the transfer");
  };
  try {
    double memory = 0;
    for (const Gpu* gpu : gpus_) memory += static_cast<double>(gpu->free_memory);
    // Device memory is only mapped, which takes far less time than a copy of that size.
    watchdog_.expect("", deadline_for(memory / 16));
    soak.emplace(gpus_of(options_.request, machine_), machine_, options_.request, *monitor_);
    spent_.lap(Activity::allocating);
    const auto found = soak->run(waiting, [&] {
      record();
      tell_of_the_soak();
      yield_to_other_work();
    });
    if (found) {
      WrongData error(found->source, found->destination, found->wrong);
      error.bytes.untimed = true;
      journal_.fail(failure_of(found->name, error));
    }
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    journal_.fail(failure_of(under_way, error));
  }
  watchdog_.expect("", deadline_for(0));
  if (!soak) return;
  soak->finish();
  spent_.lap(Activity::series);
  record();
}

// `gpuxfer` shows the progress itself, and keeps the snapshots in case both programs are killed.
void Session::tell_of_the_soak() {
  journal_.with([&](const Evidence& evidence) {
    const double seconds = evidence.soak ? evidence.soak->seconds : 0;
    if (os::environment("GPUXFER_PROCESS")) {
      std::cerr << fmt::format("gpuxfer-progress {:.1f} {}\n", seconds, evidence.bytes_verified);
      if (Wall::now() - last_snapshot_ < between_snapshots) return;
      last_snapshot_ = Wall::now();
      std::cerr << "gpuxfer-snapshot " + to_json_text(evidence) + '\n';
    } else if (seconds >= last_line_ + seconds_between_lines) {
      last_line_ += seconds_between_lines;
      std::cerr << fmt::format("gpuxfer-bench: {:.3g} TB verified in {:.0f} of {:.0f} s.\n",
                               static_cast<double>(evidence.bytes_verified) / 1e12, seconds,
                               options_.request.soak_seconds);
    }
  });
}

}  // namespace gpuxfer
