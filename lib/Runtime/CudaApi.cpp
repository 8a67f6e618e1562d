#include "CudaApi.h"

#include "trace/Runtime/Cuda.h"
#include "trace/Runtime/Runtime.h"

#include <dlfcn.h>

namespace trace {

static const char *hostDriver() {
  static const char *path = std::getenv("TRACE_HOST_DRIVER");
  return path && *path ? path : nullptr;
}

bool driverUsesHostMemory() { return hostDriver() != nullptr; }

std::optional<unsigned> countMultiprocessors(int ordinal) {
  try {
    const CudaApi &api = CudaApi::get();
    int device = 0, count = 0;
    if (api.cuInit(0) != 0 || api.cuDeviceGet(&device, ordinal) != 0 ||
        api.cuDeviceGetAttribute(&count, CudaApi::Multiprocessors, device) != 0)
      return std::nullopt;
    return count;
  } catch (const UnsupportedCall &) {
    return std::nullopt; // running the program reports why
  }
}

void *CudaApi::open() {
  if (void *handle = dlopen(hostDriver() ? hostDriver() : "libcuda.so.1", RTLD_NOW))
    return handle;
  throw UnsupportedCall(c10::str("the CUDA driver cannot be loaded: ", dlerror()));
}

void *CudaApi::find(const char *name) const {
  if (void *symbol = dlsym(library, name))
    return symbol;
  throw UnsupportedCall(c10::str("the CUDA driver is too old to have ", name));
}

const CudaApi &CudaApi::get() {
  static const CudaApi api;
  return api;
}

void CudaApi::check(int status, std::string_view action, std::string_view detail) const {
  if (status == 0)
    return;
  constexpr int outOfMemory = 2;
  const char *text = nullptr;
  cuGetErrorString(status, &text);
  const std::string message = c10::str("CUDA error: ", text ? text : "unknown",
                                       " (when Trace tried to ", action, " ", detail, ")");
  TORCH_CHECK_WITH(OutOfMemoryError, status != outOfMemory, message);
  throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, status, message);
}

bool CudaApi::isCapturing(void *stream) const {
  int status = 0;
  check(cuStreamIsCapturing(stream, &status), "query", "the stream");
  return status != 0;
}

int CudaApi::ordinalOf(c10::Device device) const {
  if (!device.is_cpu())
    return device.index();
  static auto *const current = reinterpret_cast<int (*)()>(find("standInCurrentDevice"));
  return current();
}

void *CudaApi::currentStream(c10::Device device) const {
  if (device.is_cpu()) {
    static auto *const current = reinterpret_cast<void *(*)()>(find("standInCurrentStream"));
    return current();
  }
  // PyTorch has loaded its CUDA library, but not into the global scope.
  static auto *const current = reinterpret_cast<int32_t (*)(int32_t, void **)>(dlsym(
      dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_NOLOAD), "aoti_torch_get_current_cuda_stream"));
  void *stream = nullptr;
  TORCH_CHECK(current && current(device.index(), &stream) == 0,
              "Trace cannot get the current CUDA stream");
  return stream;
}

void CudaApi::declare(const c10::Storage &storage, const void *address, size_t bytes) const {
  static auto *const declareBuffer =
      reinterpret_cast<void (*)(const void *, uint64_t, void (*)(void *), void *)>(
          find("standInDeclareBuffer"));
  declareBuffer(
      address, bytes, [](void *owner) { delete static_cast<c10::Storage *>(owner); },
      new c10::Storage(storage));
}

CurrentContext::CurrentContext(void *context) {
  const CudaApi &api = CudaApi::get();
  void *current = nullptr;
  api.check(api.cuCtxGetCurrent(&current), "get", "the context");
  if (current == context)
    return;
  api.check(api.cuCtxSetCurrent(context), "set", "the context");
  displaced = current;
}

CurrentContext::~CurrentContext() {
  if (displaced)
    CudaApi::get().cuCtxSetCurrent(displaced);
}

} // namespace trace
