// What the entry points share: contexts, argument checks, and the translation of errors to codes.
#pragma once

#include "Error.h"
#include "Launch.h"

#include <cstdio>

/// A device's primary context, and the properties in which devices differ.
struct CUctx_st {
  /// The compute capability, such as 90.
  int architecture;
  int multiprocessors;
};

namespace standin {

extern std::atomic<bool> initialized;
extern thread_local CUcontext currentContext;

CUcontext contextOf(CUdevice device);
/// Checks a kernel's handle, shape and arguments, and copies the arguments.
Launch prepare(const CUDA_KERNEL_NODE_PARAMS &parameters);
/// Fails, and spoils the captures, if any is under way and this thread is not in relaxed mode.
void checkSafeDuringCapture();
/// Whether a stream has yet to run the kernel.
bool isWaiting(const Kernel &kernel);

enum class Needs : uint8_t { Nothing, Init, Context };

template <class Body> CUresult enter(const char *entryPoint, Needs needs, Body body) {
  auto report = [&](CUresult code, const char *cause) {
    std::fprintf(stderr, "stand-in CUDA driver: %s: %s\n", entryPoint, cause);
    return code;
  };
  if (needs != Needs::Nothing && !initialized)
    return report(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
  if (needs == Needs::Context && !currentContext)
    return report(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Error &error) {
    return report(error.code, error.what());
  } catch (const std::bad_alloc &error) {
    return report(CUDA_ERROR_OUT_OF_MEMORY, error.what());
  }
}

template <class T> T *nonNull(T *pointer) {
  if (!pointer)
    fail(CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
  return pointer;
}

} // namespace standin
