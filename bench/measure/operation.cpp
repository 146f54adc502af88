#include "bench/measure/operation.h"

namespace gpuxfer {
namespace {

std::byte* payload_of(const Span& span, std::size_t lead) {
  return span.memory != nullptr ? span.memory + lead : nullptr;
}

}  // namespace

Operation::Operation(const Job& job)
    : job(job),
      source{job.arena.at(job.flow.from), job.station(job.flow.source)},
      destination{job.arena.at(job.flow.to), job.station(job.flow.destination)},
      from(payload_of(source, job.c.geometry.source_lead)),
      to(payload_of(destination, job.c.geometry.destination_lead)) {}

Pattern Operation::pattern_with(std::size_t lead) const {
  return {.seed = job.seed, .start = (2 * guard_bytes) - lead};
}

Expectation Operation::expectation() const {
  const Geometry& geometry = job.c.geometry;
  return {pattern_with(geometry.destination_lead), geometry.layout, geometry.destination_lead,
          geometry.span()};
}

void Operation::prepare() {
  const Geometry& geometry = job.c.geometry;
  if (from != nullptr) paint(source, geometry.span(), pattern_with(geometry.source_lead));
  if (to != nullptr) paint(destination, geometry.span(), expectation().pattern.complement());
}

std::optional<WrongBytes> Operation::verify() {
  Span readable = destination;
  if (job.flow.to.pool.memory == Memory::write_combined) {
    // The CPU reads this memory at a few MB/s, so the GPU reads it back.
    readable.owner = job.station(job.flow.driver);
    void* mapped = nullptr;
    cuda::select(job.flow.driver->device);
    cuda::check(cudaHostGetDevicePointer(&mapped, destination.memory, 0));
    readable.memory = static_cast<std::byte*>(mapped);
  }
  return inspect(readable, expectation());
}

}  // namespace gpuxfer
