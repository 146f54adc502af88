#include "bench/measure/peer_access.h"

#include <algorithm>
#include <utility>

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
    require({});
  } catch (const cuda::Error&) {  // NOLINT(bugprone-empty-catch)
    // Only a broken context refuses, and its peer mappings end with it.
  }
}

void PeerAccessScope::require(const std::vector<PeerSetting>& settings) {
  if (settings == in_force_) return;
  const auto before = std::exchange(in_force_, std::nullopt);
  // Undoing comes first, because a GPU may have only eight peers at a time.
  for (const PeerSetting& undo : std::set(undo_)) {
    if (std::ranges::count(settings, undo.opposite()) > 0) continue;
    apply(undo);
    undo_.erase(undo);
  }
  for (const PeerSetting& setting : settings) {
    if (before && std::ranges::count(*before, setting) > 0) continue;
    if (apply(setting)) undo_.insert(setting.opposite());
  }
  in_force_ = settings;
}

}  // namespace gpuxfer
