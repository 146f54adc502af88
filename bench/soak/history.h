// What a soak has seen so far. Its size is bounded, however long the soak lasts.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gpuxfer::soak {

// A path's speed in GB/s during one step of time.
struct Stretch {
  double sum = 0;  // Of each speed times the seconds that it stands for.
  double seconds = 0;
  std::optional<double> low;  // The lowest speed that lasted for three probes.
  double low_at = 0;          // When that began.

  void note_low(double speed, double at);
};

using Ends = std::pair<std::string, std::string>;  // The source and the destination.

struct Track {
  std::size_t bytes = 0;
  std::size_t copies = 0;
  std::vector<Stretch> stretches;

  std::optional<double> probe;                    // The speed since the last advance.
  std::vector<std::pair<double, double>> recent;  // The last probes' times and speeds.
};

// A state that a GPU was in, or errors that it had. docs/formats.md lists the words.
struct Spell {
  std::string gpu;
  std::string what;
  unsigned long long value;
  double from;
  double until;
};

struct History {
  double asked = 0;  // Seconds, as all the times here.
  double began = 0;  // Since 1970. The other times count from it.
  double seconds = 0;
  double idle_seconds = 0;
  double step = 1;  // The time that one stretch or temperature covers.
  std::map<Ends, Track> tracks;
  std::map<std::string, std::size_t> memory;  // What the buffers move through, by GPU.
  std::map<std::string, std::vector<std::optional<int>>> temperatures;  // Each step's highest.
  std::vector<Spell> spells;

  // Closes the second that has lasted since `seconds`. Steps are joined when there are too many.
  void advance_to(double now);

  void note_temperature(const std::string& gpu, int celsius);

  // With `adds`, the value is a count of errors. Otherwise it is a state.
  void note(Spell spell, bool adds = false);
};

}  // namespace gpuxfer::soak
