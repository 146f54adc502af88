// Everything that a soak keeps going at once: a circuit for each path, and the arithmetic.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "bench/measure/arena.h"
#include "bench/measure/peer_access.h"
#include "bench/plan/request.h"
#include "bench/soak/circuit.h"

namespace gpuxfer::soak {

class Load {
 public:
  // Takes most of the GPUs' free memory. Throws UsageError if the request leaves nothing to do.
  Load(const std::vector<const Gpu*>& gpus, const Machine& machine, const Request& request);
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load();

  void fill(bool heated);

  void wait_for_the_arithmetic() const;
  std::deque<Circuit>& circuits() { return circuits_; }

  // The circuit to wait for next, or null if nothing is under way.
  Circuit* next();

  [[nodiscard]] std::size_t memory_of(const Gpu* gpu) const { return stocks_.at(gpu).bytes(); }
  [[nodiscard]] bool uses_the_host_link() const { return host_ != nullptr; }

 private:
  struct Heater {
    std::unique_ptr<Kit> kit;
    std::size_t launched = 0;
  };

  void add_host_circuits(const Machine& machine, const Request& request);
  void add_local_circuits(const Request& request);
  void add_peer_circuits(const Request& request);
  void add(std::vector<Course> courses, Design design, const Request& request);
  void heat(const Gpu* gpu, Heater& heater);

  std::vector<const Gpu*> gpus_;
  Stocks stocks_;
  std::unique_ptr<Arena> host_;
  PeerAccessScope peer_access_;
  std::deque<Circuit> circuits_;
  std::map<const Gpu*, Heater> heaters_;
};

}  // namespace gpuxfer::soak
