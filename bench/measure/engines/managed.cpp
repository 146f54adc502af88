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
    move(context.flow.driver, 0);
    cuda::check(kernels::paint(from, context.c.bytes, payload(), context.lane(0).enter()));
    context.lane(0).synchronize();
  }

  void before_batch(std::size_t turn) override {
    sum_ = &context.station(context.flow.driver)->reset_tally()->wrong;
    move(context.flow.source, turn);
    context.lane(turn).synchronize();
  }

  void issue(std::size_t turn) override {
    if (context.mode().engine == Engine::prefetch) {
      move(context.flow.destination, turn);
    } else if (context.flow.destination == nullptr) {
      cpu::touch(from, context.c.bytes);
    } else {
      cuda::check(
          kernels::read(from, context.c.bytes, payload(), sum_, context.lane(turn).enter()));
    }
  }

 private:
  [[nodiscard]] Pattern payload() const { return expectation().pattern.from(guard_bytes); }

  void move(const Gpu* gpu, std::size_t turn) const {
    cuda::prefetch(from, context.c.bytes,
                   gpu != nullptr ? std::optional(gpu->device) : std::nullopt,
                   context.lane(turn).enter());
  }

  Tally::Count* sum_ = nullptr;
};

}  // namespace

std::unique_ptr<Operation> make_managed(const FlowContext& context) {
  return context.mode().traits().managed ? std::make_unique<Migration>(context) : nullptr;
}

}  // namespace gpuxfer
