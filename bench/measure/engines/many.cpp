// Three ways to submit many small copies: one for each row of the layout.
#include "bench/cuda/versions.h"
#include "bench/measure/operation.h"

namespace gpuxfer {
namespace {

class Loop : public Operation {
 public:
  using Operation::Operation;

  void issue(std::size_t turn) override {
    cudaStream_t stream = context.lane(turn).enter();
    const Layout& layout = context.layout();
    const auto kind = context.copy_kind();
    for (std::size_t at = 0; at < layout.extent(); at += layout.pitch) {
      cuda::check(cudaMemcpyAsync(to + at, from + at, layout.width, kind, stream));
    }
  }
};

class Batch : public Operation {
 public:
  explicit Batch(const FlowContext& context) : Operation(context) {
    const Layout& layout = context.layout();
    for (std::size_t at = 0; at < layout.extent(); at += layout.pitch) {
      batch_.to.push_back(to + at);
      batch_.from.push_back(from + at);
      batch_.bytes.push_back(layout.width);
    }
  }

  void issue(std::size_t turn) override { cuda::copy_batch(batch_, context.lane(turn).enter()); }

 private:
  cuda::Batch batch_;
};

class Graph : public Loop {
 public:
  explicit Graph(const FlowContext& context) : Loop(context) {
    cudaStream_t stream = context.lane(0).enter();
    cuda::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    cudaGraph_t captured = nullptr;
    try {
      Loop::issue(0);
    } catch (const cuda::Error&) {
      // A stream left capturing would fail every later case.
      cudaStreamEndCapture(stream, &captured);
      const cuda::Graph discarded(captured);
      throw;
    }
    cuda::check(cudaStreamEndCapture(stream, &captured));
    const cuda::Graph graph(captured);
    cudaGraphExec_t executable = nullptr;
    cuda::check(cudaGraphInstantiateWithFlags(&executable, graph.get(), 0));
    executable_.reset(executable);
  }

  void issue(std::size_t turn) override {
    cuda::check(cudaGraphLaunch(executable_.get(), context.lane(turn).enter()));
  }

 private:
  cuda::GraphExec executable_;
};

}  // namespace

std::unique_ptr<Operation> make_many(const FlowContext& context) {
  const Engine engine = context.mode().engine;
  if (engine == Engine::loop) return std::make_unique<Loop>(context);
  if (engine == Engine::batch) return std::make_unique<Batch>(context);
  if (engine == Engine::graph) return std::make_unique<Graph>(context);
  return nullptr;
}

}  // namespace gpuxfer
