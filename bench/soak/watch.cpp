#include "bench/soak/watch.h"

#include <algorithm>

namespace gpuxfer::soak {
namespace {

constexpr double seconds_between_counts = 4;

std::ptrdiff_t active_in(const std::optional<std::vector<NvLink>>& links) {
  return links ? std::ranges::count(*links, true, &NvLink::active) : 0;
}

}  // namespace

Watch::Watch(const std::vector<const Gpu*>& gpus, Monitor& monitor) : monitor_(monitor) {
  for (const Gpu* gpu : gpus)
    watched_.push_back({gpu, nvml::Device(gpu->pci_address), gpu->seen.errors_before});
}

void Watch::look(History& history, bool loaded) {
  for (Watched& one : watched_) {
    if (loaded) look_at_the_link(one, history);
    if (const auto celsius = one.device.temperature())
      history.note_temperature(one.gpu->name(), *celsius);
    for (const std::string& event : one.device.clock_events().value_or(std::set<std::string>{}))
      history.note({one.gpu->name(), event, 0, last_look_, history.seconds});
  }
  last_look_ = history.seconds;
  monitor_.glance();
  if (history.seconds - last_count_ >= seconds_between_counts) count(history);
}

// One look may catch a link as it wakes, so it takes two in a row.
void Watch::look_at_the_link(Watched& one, History& history) {
  const PcieLink now = one.device.link();
  const PcieLink& usual = one.gpu->seen.under_load;
  const bool narrow = now.width && now.width < usual.width;
  const bool slow = now.generation && now.generation < usual.generation;
  if (!narrow && !slow) {
    one.link_low_since.reset();
  } else if (one.link_low_since) {
    const auto value = static_cast<unsigned>((narrow ? now.width : now.generation).value_or(0));
    history.note({one.gpu->name(), narrow ? "link_width" : "link_generation", value,
                  *one.link_low_since, history.seconds});
    one.link_low_since = history.seconds;
  } else {
    one.link_low_since = history.seconds;
  }
}

void Watch::count(History& history) {
  monitor_.count();
  for (Watched& one : watched_) {
    const auto spell = [&](const std::string& what, unsigned long long value) {
      return Spell{one.gpu->name(), what, value, last_count_, history.seconds};
    };
    const Observations& seen = one.gpu->seen;
    ErrorCounts counts = seen.errors_after;
    counts["replays"] = seen.replays.value_or(0);
    for (const auto& [what, count] : counts) {
      // The first reading of a counter is where it starts.
      const unsigned long long before = one.counted.try_emplace(what, count).first->second;
      if (count > before) history.note(spell(what, count - before), true);
      one.counted[what] = count;
    }
    for (const unsigned long long xid : seen.xids.value_or(one.xids)) {
      if (one.xids.insert(xid).second) history.note(spell("xid", xid));
    }
    if (active_in(one.gpu->nvlinks) == 0) continue;
    const auto links = one.device.nvlinks();
    if (links && active_in(links) < active_in(one.gpu->nvlinks))
      history.note(spell("nvlinks", active_in(links)));
  }
  last_count_ = history.seconds;
}

}  // namespace gpuxfer::soak
