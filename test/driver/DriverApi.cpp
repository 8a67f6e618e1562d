// The entry points for errors, devices, contexts and modules.
#include "Controls.h"
#include "Entry.h"
#include "Recording.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <pthread.h>

using namespace standin;

struct CUmod_st {};
struct CUfunc_st {};

namespace {

/// The loaded modules by handle. Handles are never reused, so a stale one is always caught.
class Registry {
public:
  static Registry &get() {
    // Never destroyed, because clients unload modules from their own static destructors.
    static auto *registry = new Registry;
    return *registry;
  }

  CUmodule add(Module module) {
    std::scoped_lock lock(mutex);
    CUmodule handle = &moduleHandles.emplace_back();
    const auto &added = modules[handle] = std::make_shared<Module>(std::move(module));
    for (const Kernel &kernel : added->kernels)
      functions[&functionHandles.emplace_back()] = {handle, &kernel};
    return handle;
  }

  std::shared_ptr<Module> remove(CUmodule module) {
    std::scoped_lock lock(mutex);
    checkLoaded(module);
    std::erase_if(functions, [&](const auto &entry) { return entry.second.module == module; });
    return modules.extract(module).mapped();
  }

  CUfunction findFunction(CUmodule module, std::string_view name) {
    std::scoped_lock lock(mutex);
    checkLoaded(module);
    for (const auto &[handle, function] : functions)
      if (function.module == module && function.kernel->name == name)
        return handle;
    fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel '", name, "'");
  }

  /// The result keeps the kernel's module alive.
  std::shared_ptr<const Kernel> findKernel(CUfunction handle) {
    std::scoped_lock lock(mutex);
    auto entry = functions.find(handle);
    if (entry == functions.end())
      fail(CUDA_ERROR_INVALID_HANDLE, "the function is not in a loaded module");
    return {modules[entry->second.module], entry->second.kernel};
  }

private:
  struct Function {
    CUmodule module;
    const Kernel *kernel;
  };

  Registry() {
    // A child must not inherit the lock from a thread that it does not have.
    auto unlock = [] { get().mutex.unlock(); };
    pthread_atfork([] { get().mutex.lock(); }, unlock, unlock);
  }

  void checkLoaded(CUmodule module) const {
    if (!modules.contains(module))
      fail(CUDA_ERROR_INVALID_HANDLE, "the module is not loaded");
  }

  std::mutex mutex;
  std::deque<CUmod_st> moduleHandles;
  std::deque<CUfunc_st> functionHandles;
  std::map<CUmodule, std::shared_ptr<Module>> modules;
  std::map<CUfunction, Function> functions;
};

struct ErrorText {
  CUresult code;
  const char *name;
  const char *description;
};

#define ERROR_TEXT(code, description) {code, #code, description}
constexpr ErrorText errorTexts[] = {
    ERROR_TEXT(CUDA_SUCCESS, "no error"),
    ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR_TEXT(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    ERROR_TEXT(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    ERROR_TEXT(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    ERROR_TEXT(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for the device"),
    ERROR_TEXT(CUDA_ERROR_INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR_TEXT(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX version is not supported"),
    ERROR_TEXT(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    ERROR_TEXT(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    ERROR_TEXT(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    ERROR_TEXT(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted during capture"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    ERROR_TEXT(CUDA_ERROR_UNKNOWN, "unknown error")};
#undef ERROR_TEXT

std::map<CUdevice_attribute, unsigned> attributesOf(const CUctx_st &device) {
  return {{CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, maxThreadsPerBlock},
          {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, maxBlock[0]},
          {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, maxBlock[1]},
          {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, maxBlock[2]},
          {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, maxGrid[0]},
          {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, maxGrid[1]},
          {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, maxGrid[2]},
          {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, maxSharedBytes},
          {CU_DEVICE_ATTRIBUTE_WARP_SIZE, warpSize},
          {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
          {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device.multiprocessors},
          {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
          {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, maxThreadsPerMultiprocessor},
          {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device.architecture / 10},
          {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device.architecture % 10}};
}

/// CUDA 12.9, the last release whose PTX ISA is 8.x.
constexpr int driverVersion = 12090;

/// An H100, an A100, and a T4, which is too old for any module that the stand-in can read.
CUctx_st devices[] = {{90, 132}, {80, 108}, {75, 40}};

void getErrorText(CUresult code, const char *ErrorText::*field, const char **text) {
  const ErrorText *entry = std::ranges::find(errorTexts, code, &ErrorText::code);
  *nonNull(text) = entry == std::end(errorTexts) ? nullptr : entry->*field;
  if (!*text)
    fail(CUDA_ERROR_INVALID_VALUE, "unknown error code ", static_cast<int>(code));
}

struct JitOptions {
  unsigned count;
  CUjit_option *keys;
  void **values;

  void **find(CUjit_option key) const {
    for (unsigned index = 0; index < count; ++index)
      if (nonNull(keys)[index] == key)
        return nonNull(values) + index;
    return nullptr;
  }

  /// The size option holds the capacity in place of a pointer, and receives the length.
  void writeLog(CUjit_option bufferKey, CUjit_option sizeKey, std::string_view text) const {
    void **buffer = find(bufferKey), **size = find(sizeKey);
    auto capacity = static_cast<unsigned>(size ? reinterpret_cast<uintptr_t>(*size) : 0);
    if (!buffer || !*buffer || capacity == 0)
      return;
    auto *log = static_cast<char *>(*buffer);
    size_t length = text.copy(log, capacity - 1);
    log[length] = '\0';
    *size = reinterpret_cast<void *>(length); // NOLINT(performance-no-int-to-ptr)
  }
};

void load(CUmodule *module, const void *image, JitOptions options) {
  auto writeLogs = [&](std::string_view errors) {
    options.writeLog(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
    options.writeLog(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, errors);
  };
  nonNull(module);
  recordCall("cuModuleLoadData");
  checkSafeDuringCapture();
  std::string_view ptx = static_cast<const char *>(nonNull(image));
  Module loaded;
  try {
    loaded = loadModule(ptx);
    if (loaded.architecture > currentContext->architecture)
      fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "the module is for sm_", loaded.architecture,
           ", but the device is sm_", currentContext->architecture);
  } catch (const Error &error) {
    writeLogs(error.what());
    throw;
  }
  writeLogs("");
  const std::string name = recordModule(ptx);
  for (Kernel &kernel : loaded.kernels) {
    kernel.context = currentContext;
    kernel.moduleName = name;
  }
  *module = Registry::get().add(std::move(loaded));
}

} // namespace

std::atomic<bool> standin::initialized;
thread_local CUcontext standin::currentContext;

CUcontext standin::contextOf(CUdevice device) {
  if (device < 0 || device >= std::ssize(devices))
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device ", device);
  return &devices[device];
}

Launch standin::prepare(const CUDA_KERNEL_NODE_PARAMS &parameters) {
  if (parameters.extra)
    fail(CUDA_ERROR_NOT_SUPPORTED, "arguments must come in kernelParams, not in extra");
  return {Registry::get().findKernel(parameters.func),
          {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ},
          {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ},
          parameters.sharedMemBytes,
          parameters.kernelParams};
}

CUresult cuInit(unsigned flags) {
  return enter(__func__, Needs::Nothing, [&] {
    if (flags != 0)
      fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0, but are ", flags);
    initialized = true;
  });
}

CUresult cuDriverGetVersion(int *version) {
  return enter(__func__, Needs::Nothing, [&] { *nonNull(version) = driverVersion; });
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  return enter(__func__, Needs::Nothing, [&] { getErrorText(error, &ErrorText::name, name); });
}

CUresult cuGetErrorString(CUresult error, const char **description) {
  return enter(__func__, Needs::Nothing,
               [&] { getErrorText(error, &ErrorText::description, description); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return enter(__func__, Needs::Init, [&] {
    contextOf(ordinal);
    *nonNull(device) = ordinal;
  });
}

CUresult cuDeviceGetCount(int *count) {
  return enter(__func__, Needs::Init, [&] { *nonNull(count) = std::size(devices); });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  return enter(__func__, Needs::Init, [&] {
    for (auto [known, knownValue] : attributesOf(*contextOf(device))) {
      if (known == attribute) {
        *nonNull(value) = static_cast<int>(knownValue);
        return;
      }
    }
    fail(CUDA_ERROR_INVALID_VALUE, "unknown attribute ", static_cast<int>(attribute));
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return enter(__func__, Needs::Init, [&] { *nonNull(context) = contextOf(device); });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return enter(__func__, Needs::Init, [&] { *nonNull(context) = currentContext; });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return enter(__func__, Needs::Init, [&] {
    if (context && std::ranges::none_of(devices, [&](auto &own) { return &own == context; }))
      fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not a primary one");
    currentContext = context;
  });
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return enter(__func__, Needs::Context, [&] { load(module, image, {}); });
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned optionCount,
                            CUjit_option *options, void **optionValues) {
  return enter(__func__, Needs::Context,
               [&] { load(module, image, {optionCount, options, optionValues}); });
}

CUresult cuModuleUnload(CUmodule module) {
  return enter(__func__, Needs::Init, [&] {
    checkSafeDuringCapture();
    recordCall("cuModuleUnload");
    for (const auto removed = Registry::get().remove(module); Kernel &kernel : removed->kernels) {
      if (isWaiting(kernel))
        fail(CUDA_ERROR_INVALID_VALUE, "'", kernel.name, "' is still waiting in a stream");
      kernel.context = nullptr; // a graph may still name it
    }
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return enter(__func__, Needs::Init,
               [&] { *nonNull(function) = Registry::get().findFunction(module, nonNull(name)); });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t /*sharedBytes*/) {
  return enter(__func__, Needs::Context, [&] {
    Registry::get().findKernel(function);
    if (threads <= 0)
      fail(CUDA_ERROR_INVALID_VALUE, "a block needs threads");
    // Only ptxas knows the registers, so this is an upper bound.
    *nonNull(blocks) = static_cast<int>(
        std::min(maxThreadsPerMultiprocessor / threads, maxBlocksPerMultiprocessor));
  });
}

CUresult standInSetMultiprocessors(CUdevice device, int count) {
  return enter(__func__, Needs::Nothing, [&] { contextOf(device)->multiprocessors = count; });
}
