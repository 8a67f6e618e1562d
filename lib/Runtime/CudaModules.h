// The PTX modules that the driver has loaded. Equal programs share one.
#pragma once

#include <atomic>
#include <memory>
#include <string>

namespace trace {

struct LoadedModule {
  void *handle = nullptr;
  /// A graph that the user captured may outlive its program, so such a module stays loaded.
  std::atomic<bool> wasCaptured = false;
};

/// `context` must be current. Once enough modules have no holder, a load waits for the device and
/// unloads them, if it `mayWait`.
std::shared_ptr<LoadedModule> loadModule(void *context, const std::string &ptx, bool mayWait);

} // namespace trace
