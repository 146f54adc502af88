#include "bench/tests/sim/nccl/wire.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <random>
#include <system_error>

namespace gpuxfer::sim {
namespace {

int listener = -1;

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "the simulated network");
  return result;
}

// In the abstract namespace, which leaves no file behind.
int socket_at(const nccl::Id& id, auto bind_or_connect) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string(id.data()).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const int opened = checked(socket(AF_UNIX, SOCK_STREAM, 0));
  checked(bind_or_connect(opened, reinterpret_cast<const sockaddr*>(&address), sizeof address));
  return opened;
}

bool tell(int to, const nlohmann::json& message) {
  const std::string text = message.dump();
  const std::size_t size = text.size();
  return send(to, &size, sizeof size, MSG_NOSIGNAL) > 0 &&
         send(to, text.data(), size, MSG_NOSIGNAL) > 0;
}

std::optional<nlohmann::json> hear(int from) {
  std::size_t size = 0;
  if (recv(from, &size, sizeof size, MSG_WAITALL) != sizeof size) return std::nullopt;
  std::string text(size, '\0');
  if (recv(from, text.data(), size, MSG_WAITALL) != std::ssize(text)) return std::nullopt;
  return nlohmann::json::parse(text);
}

}  // namespace

nccl::Id Wire::new_id() {
  nccl::Id id{};
  fmt::format_to(id.begin(), "gpuxfer-sim-{}-{}", getpid(), std::random_device()());
  if (listener >= 0) close(listener);
  listener = socket_at(id, bind);
  checked(listen(listener, SOMAXCONN));
  return id;
}

Wire::Wire(const nccl::Id& id, int process, int processes) : first_(process == 0) {
  if (!first_) sockets_.push_back(socket_at(id, connect));
  for (int other = 1; first_ && other < processes; ++other)
    sockets_.push_back(checked(accept(listener, nullptr, nullptr)));
}

Wire::~Wire() {
  for (const int opened : sockets_) close(opened);
}

std::optional<nlohmann::json> Wire::gather(const nlohmann::json& mine) {
  if (!first_) return tell(sockets_[0], mine) ? hear(sockets_[0]) : std::nullopt;
  nlohmann::json all = nlohmann::json::array({mine});
  for (const int other : sockets_) {
    auto theirs = hear(other);
    if (!theirs) return std::nullopt;
    all.push_back(std::move(*theirs));
  }
  for (const int other : sockets_) tell(other, all);
  return all;
}

}  // namespace gpuxfer::sim
