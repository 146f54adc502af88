#include "bench/soak/history.h"

#include <algorithm>
#include <ranges>

namespace gpuxfer::soak {
namespace {

constexpr std::size_t most_steps = 400;
constexpr std::size_t lasting_probes = 3;  // One stall of the host is no slowdown of a path.
constexpr double clearly_lower = 0.85;
constexpr std::size_t most_spells = 8;  // Of one kind on one GPU. Any more extend the last.
constexpr double longest_gap = 12;      // Within a spell, as when the soak is idle meanwhile.

template <class Value, class Join>
void halve(std::vector<Value>& values, const Join& join) {
  values.resize(values.size() + (values.size() % 2));
  for (std::size_t i = 0; i < values.size() / 2; ++i)
    values[i] = join(values[2 * i], values[(2 * i) + 1]);
  values.resize(values.size() / 2);
}

Stretch joined(Stretch first, const Stretch& second) {
  first.sum += second.sum;
  first.seconds += second.seconds;
  if (second.low) first.note_low(*second.low, second.low_at);
  return first;
}

template <class Value>
Value& grown_to(std::vector<Value>& values, double time, double step) {
  const auto index = static_cast<std::size_t>(time / step);
  values.resize(std::max(values.size(), index + 1));
  return values[index];
}

}  // namespace

// Noise within a slowdown must not move its date from its beginning.
void Stretch::note_low(double speed, double at) {
  if (!low || speed < clearly_lower * *low) low_at = at;
  low = std::min(low.value_or(speed), speed);
}

void History::advance_to(double now) {
  for (auto& [name, track] : tracks) {
    if (!track.probe) continue;
    const double speed = *track.probe;
    track.probe.reset();
    Stretch& stretch = grown_to(track.stretches, seconds, step);
    stretch.sum += speed * (now - seconds);
    stretch.seconds += now - seconds;
    track.recent.emplace_back(seconds, speed);
    if (track.recent.size() < lasting_probes) continue;
    const double at = track.recent.front().first;
    grown_to(track.stretches, at, step)
        .note_low(std::ranges::max(track.recent | std::views::values), at);
    track.recent.erase(track.recent.begin());
  }
  seconds = now;
  for (; seconds / step >= most_steps; step *= 2) {
    for (auto& [name, track] : tracks) halve(track.stretches, joined);
    for (auto& [gpu, some] : temperatures)
      halve(some, [](auto first, auto second) { return std::max(first, second); });
  }
}

void History::note_temperature(const std::string& gpu, int celsius) {
  std::optional<int>& highest = grown_to(temperatures[gpu], seconds, step);
  highest = std::max(highest.value_or(celsius), celsius);
}

void History::note(Spell spell, bool adds) {
  Spell* last = nullptr;
  std::size_t alike = 0;
  for (Spell& one : spells) {
    if (one.gpu != spell.gpu || one.what != spell.what || (!adds && one.value != spell.value))
      continue;
    last = &one;
    ++alike;
  }
  if (last == nullptr || (alike < most_spells && spell.from - last->until > longest_gap)) {
    spells.push_back(std::move(spell));
    return;
  }
  last->until = spell.until;
  last->value += adds ? spell.value : 0;
}

}  // namespace gpuxfer::soak
