// The CUDA driver API, loaded at run time so that one build serves machines with and without it.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Storage.h>

namespace trace {

class CudaApi {
  /// These throw `UnsupportedCall` where there is no driver, or only one older than CUDA 12.
  static void *open();
  void *find(const char *name) const;
  void *library = open();

public:
  /// `CUDA_KERNEL_NODE_PARAMS_v2`.
  struct KernelNode {
    void *function;
    unsigned grid[3], block[3], sharedBytes = 0;
    void **parameters, **extra = nullptr;
    void *kernel = nullptr, *context = nullptr;
  };

#define TRACE_ENTRY(name, ...)                                                                     \
  int (*name)(__VA_ARGS__) = reinterpret_cast<int (*)(__VA_ARGS__)>(find(#name))
  TRACE_ENTRY(cuInit, unsigned);
  TRACE_ENTRY(cuGetErrorString, int, const char **);
  TRACE_ENTRY(cuDeviceGet, int *, int);
  TRACE_ENTRY(cuDeviceGetAttribute, int *, int, int);
  TRACE_ENTRY(cuDevicePrimaryCtxRetain, void **, int);
  TRACE_ENTRY(cuCtxGetCurrent, void **);
  TRACE_ENTRY(cuCtxSetCurrent, void *);
  TRACE_ENTRY(cuCtxSynchronize, void);
  TRACE_ENTRY(cuModuleUnload, void *);
  TRACE_ENTRY(cuModuleLoadDataEx, void **, const void *, unsigned, int *, void **);
  TRACE_ENTRY(cuModuleGetFunction, void **, void *, const char *);
  TRACE_ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t);
  TRACE_ENTRY(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
              unsigned, void *, void **, void **);
  TRACE_ENTRY(cuStreamIsCapturing, void *, int *);
  TRACE_ENTRY(cuThreadExchangeStreamCaptureMode, int *);
  TRACE_ENTRY(cuGraphCreate, void **, unsigned);
  TRACE_ENTRY(cuGraphDestroy, void *);
  TRACE_ENTRY(cuGraphAddKernelNode_v2, void **, void *, void *const *, size_t, const KernelNode *);
  TRACE_ENTRY(cuGraphInstantiateWithFlags, void **, void *, unsigned long long);
  TRACE_ENTRY(cuGraphExecKernelNodeSetParams_v2, void *, void *, const KernelNode *);
  TRACE_ENTRY(cuGraphLaunch, void *, void *);
  TRACE_ENTRY(cuGraphExecDestroy, void *);
#undef TRACE_ENTRY

  static const CudaApi &get();

  enum Property : uint8_t { Multiprocessors = 16, MajorVersion = 75, MinorVersion = 76 };

  /// Turns a failure into the exception that PyTorch raises for it.
  void check(int status, std::string_view action, std::string_view detail) const;
  bool isCapturing(void *stream) const;

  // The stand-in driver plays PyTorch's part in these, as its tensors are on the CPU.
  int ordinalOf(c10::Device device) const;
  void *currentStream(c10::Device device) const;
  /// Tells the stand-in driver that the next launch may touch these bytes of `storage`.
  void declare(const c10::Storage &storage, const void *address, size_t bytes) const;
};

/// While it lives, the context is this thread's. PyTorch works in each device's primary context,
/// but the engine's threads may have none yet, and the caller may have pushed another.
class CurrentContext {
public:
  explicit CurrentContext(void *context);
  ~CurrentContext();
  CurrentContext(const CurrentContext &) = delete;
  CurrentContext &operator=(const CurrentContext &) = delete;

private:
  void *displaced = nullptr;
};

/// While it lives, this thread may load and unload things without spoiling a stream capture.
class RelaxedCapture {
public:
  RelaxedCapture() { CudaApi::get().cuThreadExchangeStreamCaptureMode(&mode); }
  ~RelaxedCapture() { CudaApi::get().cuThreadExchangeStreamCaptureMode(&mode); }
  RelaxedCapture(const RelaxedCapture &) = delete;
  RelaxedCapture &operator=(const RelaxedCapture &) = delete;

private:
  int mode = 2; // CU_STREAM_CAPTURE_MODE_RELAXED
};

} // namespace trace
