#include "bench/measure/communicator.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>
#include <utility>

namespace gpuxfer {
namespace {

using namespace std::chrono_literals;

constexpr auto abort_patience = 3s;
constexpr std::string_view id_file = "nccl.id";

// Listing the folder makes NFS look again, where it would remember a failed open for a minute.
bool has_id(const std::filesystem::path& folder) {
  return std::any_of(std::filesystem::directory_iterator(folder), {},
                     [](const auto& entry) { return entry.path().filename() == id_file; });
}

// What the first process tells the others.
struct Invitation {
  nccl::Id id;  // It holds the address at which NCCL listens.
  std::size_t gpus;
};

nccl::Id shared_id(const nccl::Library& library, const Job& job, std::size_t gpus) {
  Invitation told{{}, gpus};
  if (job.task == 0) library.check(library.get_unique_id(&told.id));
  if (job.tasks == 1) return told.id;
  const std::filesystem::path folder = job.folder;
  char* const bytes = reinterpret_cast<char*>(&told);
  if (job.task == 0) {
    if (!std::ofstream(folder / "nccl.part", std::ios::binary).write(bytes, sizeof told).flush())
      throw std::runtime_error("cannot write to " + job.folder);
    std::filesystem::rename(folder / "nccl.part", folder / id_file);
    return told.id;
  }
  while (!has_id(folder)) std::this_thread::sleep_for(20ms);
  if (!std::ifstream(folder / id_file, std::ios::binary).read(bytes, sizeof told))
    throw std::runtime_error("cannot read NCCL's address from " + job.folder);
  if (told.gpus != gpus) {
    throw nccl::Error(nccl::Status::invalid_usage,
                      fmt::format("this task has {} GPUs, and the first has {}", gpus, told.gpus));
  }
  return told.id;
}

}  // namespace

Communicator::Communicator(nccl::Library library, std::vector<const Gpu*> gpus, Job job)
    : library_(std::move(library)), gpus_(std::move(gpus)), job_(std::move(job)) {
  if (job_.tasks == 1 || job_.one_host) library_.listen_on_loopback();
}

void Communicator::join() {
  for (const Gpu* gpu : gpus_) {
    ranks_.push_back({gpu, Lane(gpu->device), cuda::allocate_device(sizeof(float))});
  }
  const nccl::Id id = shared_id(library_, job_, gpus_.size());
  const int each = static_cast<int>(ranks_.size());
  library_.check(library_.group_start());
  for (int i = 0; i < each; ++i) {
    cuda::select(ranks_[i].gpu->device);
    library_.check(
        library_.comm_init_rank(&ranks_[i].comm, job_.tasks * each, id, (job_.task * each) + i));
  }
  library_.check(library_.group_end());
  joined_ = true;
  most(0);  // NCCL connects at the first call of each kind, which must not be behind a gate.
}

void Communicator::leave() {
  if (!joined_.exchange(false)) return;
  for (const Rank& rank : ranks_) library_.check(library_.comm_destroy(rank.comm));
}

void Communicator::abort() {
  if (!joined_.exchange(false)) return;
  // The other thread may be stuck while it holds the lock.
  const std::unique_lock lock(mutex_, 1s);
  // One rank's abort waits for its GPU, whose kernel may be waiting for another rank.
  std::vector<std::future<nccl::Status>> aborts;
  for (const Rank& rank : ranks_) {
    std::packaged_task task(
        [abort = library_.comm_abort, comm = rank.comm] { return abort(comm); });
    aborts.push_back(task.get_future());
    std::thread(std::move(task)).detach();
  }
  const auto limit = std::chrono::steady_clock::now() + abort_patience;
  for (const auto& abort : aborts) abort.wait_until(limit);
}

nccl::Comm Communicator::of(const Gpu* gpu) const {
  return std::ranges::find(ranks_, gpu, &Rank::gpu)->comm;
}

void Communicator::line_up(const std::vector<const Lane*>& lanes) const {
  library_.check(library_.group_start());
  for (std::size_t i = 0; i < ranks_.size(); ++i) {
    std::byte* const word = ranks_[i].word.get();
    library_.check(library_.all_reduce(word, word, 1, nccl::Type::float32, nccl::Reduction::max,
                                       ranks_[i].comm, lanes[i]->enter()));
  }
  library_.check(library_.group_end());
}

void Communicator::wait(const Lane& lane) {
  for (cudaError_t status = cudaErrorNotReady; status == cudaErrorNotReady;) {
    std::this_thread::yield();  // NCCL's own threads drive the network.
    const std::lock_guard lock(mutex_);
    if (!joined_) throw std::runtime_error("the communicator was aborted");
    status = cudaStreamQuery(lane.enter());
    if (status != cudaErrorNotReady) cuda::check(status);
    for (const Rank& rank : ranks_) {
      nccl::Status trouble = nccl::Status::success;
      library_.check(library_.comm_get_async_error(rank.comm, &trouble));
      library_.check(trouble);
    }
  }
}

float Communicator::most(float mine) {
  std::vector<const Lane*> lanes;
  for (const Rank& rank : ranks_) {
    cuda::check(cudaMemcpyAsync(rank.word.get(), &mine, sizeof mine, cudaMemcpyHostToDevice,
                                rank.lane.enter()));
    lanes.push_back(&rank.lane);
  }
  line_up(lanes);
  for (const Rank& rank : ranks_) wait(rank.lane);
  const Rank& first = ranks_.front();
  float found = 0;
  cuda::check(cudaMemcpyAsync(&found, first.word.get(), sizeof found, cudaMemcpyDeviceToHost,
                              first.lane.enter()));
  first.lane.synchronize();
  return std::max(mine, found);  // The path under test cannot make this process look better.
}

}  // namespace gpuxfer
