// Managed memory, whose pages move while its address stays.
#include "bench/cuda/versions.h"
#include "bench/machine/cpu.h"
#include "bench/measure/operation.h"

namespace gpuxfer {
namespace {

class Migration : public Operation {
 public:
  using Operation::Operation;

  // Source and destination are one buffer, so it starts as a destination must end.
  void prepare() override {
    const Expectation expected = expectation();
    paint(source, expected.span, expected.pattern.complement());
    move(job.flow.driver, 0);
    cuda::check(kernels::paint(from, job.c.bytes, payload(), job.lane(0).enter()));
    job.lane(0).synchronize();
  }

  void before_batch(std::size_t turn) override {
    sum_ = &job.station(job.flow.driver)->reset_tally()->wrong;
    move(job.flow.source, turn);
    job.lane(turn).synchronize();
  }

  void issue(std::size_t turn) override {
    if (job.mode().engine == Engine::prefetch) {
      move(job.flow.destination, turn);
    } else if (job.flow.destination == nullptr) {
      cpu::touch(from, job.c.bytes);
    } else {
      cuda::check(kernels::read(from, job.c.bytes, payload(), sum_, job.lane(turn).enter()));
    }
  }

 private:
  [[nodiscard]] Pattern payload() const { return expectation().pattern.from(guard_bytes); }

  void move(const Gpu* gpu, std::size_t turn) const {
    cuda::prefetch(from, job.c.bytes, gpu != nullptr ? std::optional(gpu->device) : std::nullopt,
                   job.lane(turn).enter());
  }

  Tally::Count* sum_ = nullptr;
};

}  // namespace

std::unique_ptr<Operation> make_managed(const Job& job) {
  return job.mode().managed() ? std::make_unique<Migration>(job) : nullptr;
}

}  // namespace gpuxfer
