#include "bench/measure/peer_access.h"

namespace gpuxfer {
namespace {

// Returns whether that changed anything. CUDA has no call that only asks.
bool apply(const PeerSetting& setting) {
  if (!setting.from->can_access.contains(setting.to->number)) return false;
  cuda::select(setting.from->device);
  const int peer = cuda::ordinal(setting.to->device);
  const cudaError_t status =
      setting.enabled ? cudaDeviceEnablePeerAccess(peer, 0) : cudaDeviceDisablePeerAccess(peer);
  if (status == cudaErrorPeerAccessAlreadyEnabled || status == cudaErrorPeerAccessNotEnabled) {
    cudaGetLastError();
    return false;
  }
  cuda::check(status);
  return true;
}

}  // namespace

PeerAccessScope::~PeerAccessScope() {
  try {
    restore();
  } catch (const cuda::Error&) {  // NOLINT(bugprone-empty-catch)
    // Only a broken context refuses, and its peer mappings end with it.
  }
}

void PeerAccessScope::require(const std::vector<PeerSetting>& settings) {
  if (settings == in_force_) return;
  restore();
  for (const PeerSetting& setting : settings) {
    if (apply(setting)) undo_.push_back({setting.from, setting.to, !setting.enabled});
  }
  in_force_ = settings;
}

void PeerAccessScope::restore() {
  in_force_.clear();
  for (; !undo_.empty(); undo_.pop_back()) apply(undo_.back());
}

}  // namespace gpuxfer
