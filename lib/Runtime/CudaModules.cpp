#include "CudaModules.h"
#include "CudaApi.h"

#include <array>
#include <map>
#include <mutex>

namespace trace {
namespace {

/// By PTX.
using Modules = std::map<std::string, std::shared_ptr<LoadedModule>>;

/// A program can die at any moment, even in a capture, where nothing may wait for its kernels. A
/// load is rare and slow anyway.
void unloadIdle(Modules &modules) {
  constexpr size_t mostIdle = 16;
  // Listed before the wait, as another thread may launch and drop one during it.
  std::vector<Modules::iterator> idle;
  for (auto entry = modules.begin(); entry != modules.end(); ++entry)
    if (entry->second.use_count() == 1 && !entry->second->wasCaptured)
      idle.push_back(entry);
  if (idle.size() < mostIdle)
    return;
  const CudaApi &api = CudaApi::get();
  api.check(api.cuCtxSynchronize(), "wait for", "the device");
  for (const Modules::iterator entry : idle)
    api.check(api.cuModuleUnload(modules.extract(entry).mapped()->handle), "unload", "kernels");
}

void *load(const std::string &ptx) {
  constexpr int errorLog = 5, errorLogSize = 6;
  std::array<char, 4096> log{};
  std::array options = {errorLog, errorLogSize};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the API passes numbers as pointers
  std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  const CudaApi &api = CudaApi::get();
  void *handle = nullptr;
  const int status =
      api.cuModuleLoadDataEx(&handle, ptx.c_str(), options.size(), options.data(), values.data());
  api.check(status, "load its kernels", log.data());
  return handle;
}

} // namespace

std::shared_ptr<LoadedModule> loadModule(void *context, const std::string &ptx, bool mayWait) {
  static std::mutex mutex;
  static std::map<void *, Modules> byContext;
  const std::scoped_lock lock(mutex);
  Modules &modules = byContext[context];
  if (const auto found = modules.find(ptx); found != modules.end())
    return found->second;
  if (mayWait)
    unloadIdle(modules);
  auto module = std::make_shared<LoadedModule>();
  module->handle = load(ptx);
  return modules[ptx] = std::move(module);
}

} // namespace trace
