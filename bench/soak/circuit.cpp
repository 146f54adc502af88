#include "bench/soak/circuit.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "bench/machine/os.h"
#include "bench/plan/build_case.h"
#include "bench/plan/series.h"
#include "kernels/kernels.h"

namespace gpuxfer::soak {
namespace {

// Long enough to hide the host's calls, and short enough that each path gets many copies a second.
constexpr double bulk_seconds = 5e-3;
// The clock picks the course, so that all GPUs turn together and no two send to the same one.
constexpr double rotation_seconds = 0.47;
constexpr double probe_seconds = 4e-4;
constexpr std::size_t least_bulk = 8 * MiB;
constexpr std::size_t alignment = 256;
// With every batch of a circuit queued, the launch queue must still have room.
constexpr std::size_t most_copies = 32;

const Gpu* driver_of(const Course& course) {
  return course.mode->driver == Driver::destination ? course.destination : course.source;
}

std::string name_of(const Mode& mode, const Gpu* source, const Gpu* destination,
                    std::size_t bytes) {
  return case_name(mode, {end_name(source), end_name(destination)}, bytes);
}

std::size_t bytes_for(double seconds, const Course& course) {
  const auto bytes = static_cast<std::size_t>(seconds * course.bytes_per_second);
  return std::max(least_bulk, round_up(bytes, MiB));
}

// In confidential mode, event times can be negative.
double seconds_of(const Kit& timer, std::size_t hop) {
  float milliseconds = 0;
  cuda::check(
      cudaEventElapsedTime(&milliseconds, timer.began.at(hop).get(), timer.ended.at(hop).get()));
  return std::max(0.0, milliseconds / 1e3);
}

}  // namespace

// Nothing around the copy is painted, so nothing there is judged.
Expectation Circuit::Copy::expected() const {
  return {{.seed = seed}, {bytes}, 0, round_up(bytes, 16), true};
}

Circuit::Circuit(Stocks& stocks, std::vector<Course> courses, Design design, std::uint64_t seed)
    : stocks_(&stocks), courses_(std::move(courses)), design_(std::move(design)), seed_(seed) {
  for (const Course& course : courses_) {
    const Gpu* const first_stop = course.back != nullptr ? nullptr : course.destination;
    names_.push_back(name_of(*course.mode, course.source, first_stop, least_bulk));
    if (!design_.sizes.empty() && std::ranges::max(design_.sizes) > room_on(course)) {
      throw UsageError(fmt::format("A soak's copies can be at most {} on this machine.",
                                   size_text(room_on(course))));
    }
  }
}

std::size_t Circuit::room_on(const Course& course) const {
  const std::size_t slab = std::min(stocks_->at(course.source).slab_bytes(),
                                    stocks_->at(course.destination).slab_bytes());
  return course.back != nullptr ? std::min(slab, design_.host_bytes) : slab;
}

std::vector<Circuit::Copy> Circuit::next_copies(const Course& course) {
  std::vector<Copy> copies;
  std::size_t offset = 0;
  const std::size_t room = room_on(course);
  const auto add = [&](std::size_t bytes) {
    copies.push_back({offset, bytes, scrambled(++seed_)});
    offset += round_up(bytes, alignment);
  };
  if (const auto& sizes = design_.sizes; !sizes.empty()) {
    while (copies.size() < most_copies && offset + sizes[seed_ % sizes.size()] <= room)
      add(sizes[seed_ % sizes.size()]);
    return copies;
  }
  while (copies.size() < design_.mixed) add(std::min(mixed_size(~seed_), room / 8));
  // Within a GPU it fills the slab, so that every cell of the memory is written and read.
  const bool whole = course.mode->path() == Path::local;
  if (design_.bulk)
    add(whole ? room - offset : std::min(bytes_for(bulk_seconds, course), room - offset));
  return copies;
}

void Circuit::fill() {
  while (batches_.size() < design_.depth && os::now() - last_launch_ >= design_.pause) {
    const double turn = std::fmod(os::now() / rotation_seconds, 1);
    const auto index = static_cast<std::size_t>(turn * static_cast<double>(courses_.size()));
    const Course& course = courses_.at(index);
    const std::size_t each = course.source == course.destination ? 2 : 1;
    if (stocks_->at(course.source).free_slabs() < each ||
        stocks_->at(course.destination).free_slabs() < each) {
      return;
    }
    launch(index, next_copies(course), false);
  }
}

void Circuit::probe(std::size_t index) {
  const Course& course = courses_.at(index);
  if (!course.probed) return;
  const std::size_t bytes = std::min(bytes_for(probe_seconds, course), room_on(course));
  launch(index, {{0, bytes, scrambled(++seed_)}}, true);
}

void Circuit::launch(std::size_t index, std::vector<Copy> copies, bool alone) {
  const std::size_t number = launched_++;
  const Course& course = courses_[index];
  Stock& source = stocks_->at(course.source);
  Stock& destination = stocks_->at(course.destination);
  Stock& driver = stocks_->at(driver_of(course));
  const std::array slabs{source.take_slab(), destination.take_slab()};
  const std::size_t room = room_on(course);
  const std::size_t places = std::min(source.slab_bytes(), destination.slab_bytes()) / room;
  const std::size_t place = scrambled(seed_) % places * room;
  last_launch_ = os::now();
  const double start = idle() ? last_launch_ : std::max(last_launch_, batches_.back().due);
  const Batch& batch = batches_.emplace_back(
      Batch{.course = index,
            .copies = std::move(copies),
            .slabs = slabs,
            .from = slabs[0] + place,
            .host = course.back != nullptr ? design_.host.at(number % design_.depth) : nullptr,
            .to = slabs[1] + place,
            .timer = driver.take_kit(),
            .checker = destination.take_kit(),
            .due = start + seconds_,
            .alone = alone});

  const Lane& painting = source.station().lane(design_.painting);
  cudaStream_t stream = painting.enter();
  for (const Copy& copy : batch.copies)
    cuda::check(kernels::paint(batch.from + copy.offset, copy.bytes, {.seed = copy.seed}, stream));

  const Lane* last = &driver.station().lane(&driver == &source ? design_.out : design_.back);
  last->follow(painting);
  send(batch, 0, *last);
  if (course.back != nullptr) {
    const Lane& back = destination.station().lane(design_.back);
    back.follow(*last);
    send(batch, 1, back);
    last = &back;
  }

  const Lane& checking = destination.station().lane(design_.checking);
  checking.follow(*last);
  stream = checking.enter();
  std::byte* const tally = batch.checker->tally.get();
  for (const Copy& copy : batch.copies) {
    cuda::check(kernels::inspect(batch.to + copy.offset, copy.expected(),
                                 reinterpret_cast<Tally*>(tally), stream));
  }
  // A copy engine would make this wait behind the next batch.
  cuda::check(
      kernels::copy_remote(batch.checker->result.get(), tally, sizeof(Tally), 0, 1, stream));
  cuda::check(cudaEventRecord(batch.checker->done.get(), stream));
}

void Circuit::send(const Batch& batch, std::size_t hop, const Lane& lane) const {
  const Course& course = courses_[batch.course];
  const Mode& mode = *course.mode;
  std::byte* const to = hop == 0 && batch.host != nullptr ? batch.host : batch.to;
  const std::byte* const from = hop == 0 ? batch.from : batch.host;
  const int blocks = driver_of(course)->multiprocessors;
  cudaStream_t stream = lane.enter();
  cuda::check(cudaEventRecord(batch.timer->began.at(hop).get(), stream));
  for (const auto& [offset, bytes, seed] : batch.copies) {
    if (mode.engine == Engine::kernel) {
      cuda::check(mode.path() == Path::local
                      ? kernels::copy_local(to + offset, from + offset, bytes, stream)
                      : kernels::copy_remote(to + offset, from + offset, bytes, 0, blocks, stream));
    } else if (mode.path() == Path::peer) {
      cuda::check(cudaMemcpyPeerAsync(to + offset, cuda::ordinal(course.destination->device),
                                      from + offset, cuda::ordinal(course.source->device), bytes,
                                      stream));
    } else {
      cuda::check(cudaMemcpyAsync(to + offset, from + offset, bytes, cudaMemcpyDefault, stream));
    }
  }
  cuda::check(cudaEventRecord(batch.timer->ended.at(hop).get(), stream));
}

bool Circuit::ready() const {
  return cudaEventQuery(batches_.front().checker->done.get()) != cudaErrorNotReady;
}

std::optional<Corruption> Circuit::retire(std::vector<Delivery>& deliveries) {
  cuda::check(cudaEventSynchronize(batches_.front().checker->done.get()));
  Batch batch = std::move(batches_.front());
  batches_.pop_front();
  Tally tally;
  std::memcpy(&tally, batch.checker->result.get(), sizeof tally);
  if (wrong_in(tally, batch.copies.back().expected())) return examine(batch, tally);

  const Course& course = courses_[batch.course];
  std::size_t bytes = 0;
  for (const Copy& copy : batch.copies) bytes += copy.bytes;
  const std::size_t hops = course.back != nullptr ? 2 : 1;
  seconds_ = 0;
  for (std::size_t hop = 0; hop < hops; ++hop) {
    const double seconds = seconds_of(*batch.timer, hop);
    seconds_ = std::max(seconds_, seconds);
    deliveries.push_back({hop == 0 ? course.source : nullptr,
                          hop + 1 == hops ? course.destination : nullptr, bytes,
                          batch.copies.size(), batch.alone ? seconds : 0});
  }
  for (Course& one : courses_) {
    const bool same_path = one.destination == course.destination;
    if (!batch.alone || !same_path || seconds_ <= 0) continue;
    one.bytes_per_second = std::max(one.bytes_per_second, static_cast<double>(bytes) / seconds_);
  }
  stocks_->at(course.source).give_back(batch.slabs[0]);
  stocks_->at(course.destination).give_back(batch.slabs[1]);
  stocks_->at(driver_of(course)).give_back(std::move(batch.timer));
  stocks_->at(course.destination).give_back(std::move(batch.checker));
  return std::nullopt;
}

// The batch's buffers are all as it left them, so each copy can be read again at each stop.
Corruption Circuit::examine(const Batch& batch, const Tally& tally) const {
  const Course& course = courses_[batch.course];
  const Station* const near = &stocks_->at(course.source).station();
  const Station* const far = &stocks_->at(course.destination).station();
  const Mode& last_mode = course.back != nullptr ? *course.back : *course.mode;
  const Gpu* const last_start = course.back != nullptr ? nullptr : course.source;
  for (const Copy& copy : batch.copies) {
    const Span from{batch.from + copy.offset, near};
    const Span to{batch.to + copy.offset, far};
    const auto wrong = inspect(to, copy.expected());
    if (!wrong) continue;
    const Span last_stop = batch.host != nullptr ? Span{batch.host + copy.offset} : from;
    if (const auto early =
            batch.host != nullptr ? inspect(last_stop, copy.expected()) : std::nullopt) {
      return {name_of(*course.mode, course.source, nullptr, copy.bytes), course.source, nullptr,
              located(*early, from, last_stop, copy.expected())};
    }
    return {name_of(last_mode, last_start, course.destination, copy.bytes), last_start,
            course.destination, located(*wrong, last_stop, to, copy.expected())};
  }
  const Copy& last = batch.copies.back();
  WrongBytes passing = wrong_in(tally, last.expected()).value_or(WrongBytes{});
  passing.again = "right";
  passing.place = "destination";
  return {name_of(last_mode, last_start, course.destination, last.bytes), last_start,
          course.destination, passing};
}

}  // namespace gpuxfer::soak
