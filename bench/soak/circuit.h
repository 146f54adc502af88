// A circuit keeps one path busy with batches of copies. Each copy has a new pattern, which the GPU
// that owns the source writes, and which the GPU that owns the destination verifies.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "bench/measure/verify.h"
#include "bench/modes.h"
#include "bench/soak/stock.h"

namespace gpuxfer::soak {

// Where a batch goes. On the host's path, it goes out to the host and back to the same GPU.
struct Course {
  const Mode* mode;
  const Mode* back;  // Only on the host's path.
  const Gpu* source;
  const Gpu* destination;
  bool probed = true;           // Whether its speed stands for its path's.
  double bytes_per_second = 0;  // The best so far on its path, which sizes its copies.
};

// One direction of a verified batch.
struct Delivery {
  const Gpu* source;  // A null GPU is the host.
  const Gpu* destination;
  std::size_t bytes;
  std::size_t copies;
  double seconds;  // 0 unless it had the machine to itself.
};

struct Corruption {
  std::string name;  // As of a case.
  const Gpu* source;
  const Gpu* destination;
  WrongBytes wrong;
};

// How a circuit uses the lanes of its GPUs, and what its batches are made of.
struct Design {
  // By their numbers. Where they differ, one batch is painted while others are under way.
  std::size_t painting;
  std::size_t out;
  std::size_t back;  // It also carries a copy that the destination pulls.
  std::size_t checking;
  std::size_t depth;               // The batches that are queued at once.
  std::size_t mixed;               // The copies of mixed sizes in a batch.
  bool bulk = true;                // Whether a large copy follows those.
  double pause = 0;                // The least time between two batches.
  std::vector<std::size_t> sizes;  // The user's, in place of the mixed and the large copies.
  std::vector<std::byte*> host;    // A buffer for each batch in the queue.
  std::size_t host_bytes = 0;
};

class Circuit {
 public:
  Circuit(Stocks& stocks, std::vector<Course> courses, Design design, std::uint64_t seed);

  // Queues batches until enough are under way.
  void fill();

  // Queues one copy on the course with that number, unless another course speaks for its path.
  // Paths share links, so only a copy that has the machine to itself shows its path's speed.
  void probe(std::size_t index);
  [[nodiscard]] std::size_t courses() const { return courses_.size(); }

  [[nodiscard]] bool idle() const { return batches_.empty(); }

  // Of the oldest batch: whether it is done, when it should be, and the case that it is like.
  [[nodiscard]] bool ready() const;
  [[nodiscard]] double due() const { return batches_.front().due; }
  [[nodiscard]] const std::string& name() const { return names_[batches_.front().course]; }

  // Waits for the oldest batch, and adds what it has moved, or gives what it has spoilt.
  std::optional<Corruption> retire(std::vector<Delivery>& deliveries);

 private:
  struct Copy {
    std::size_t offset;
    std::size_t bytes;
    std::uint64_t seed;
    [[nodiscard]] Expectation expected() const;
  };
  struct Batch {
    std::size_t course;
    std::vector<Copy> copies;
    std::array<std::byte*, 2> slabs;
    std::byte* from;
    std::byte* host;
    std::byte* to;
    std::unique_ptr<Kit> timer;  // Of the GPU that does the copying.
    std::unique_ptr<Kit> checker;
    double due;
    bool alone;
  };

  [[nodiscard]] std::size_t room_on(const Course& course) const;
  std::vector<Copy> next_copies(const Course& course);
  void launch(std::size_t index, std::vector<Copy> copies, bool alone);
  void send(const Batch& batch, std::size_t hop, const Lane& lane) const;
  [[nodiscard]] Corruption examine(const Batch& batch, const Tally& tally) const;

  Stocks* stocks_;
  std::vector<Course> courses_;
  std::vector<std::string> names_;
  Design design_;
  std::uint64_t seed_;
  std::size_t launched_ = 0;
  double last_launch_ = 0;
  double seconds_ = 0;  // What the last batch took.
  std::deque<Batch> batches_;
};

}  // namespace gpuxfer::soak
