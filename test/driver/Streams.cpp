// Launches, streams, stream capture and graphs. The default stream runs its work at once. Any other
// runs it as late as it may, when it is synchronized, so work on the wrong stream gives wrong
// values.
#include "Controls.h"
#include "Entry.h"
#include "Recording.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <set>
#include <utility>

using namespace standin;

struct CUgraphNode_st {
  CUgraph graph;
  size_t position;
};

/// Its nodes form a chain.
struct CUgraph_st {
  std::vector<Launch> launches;
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  CUgraph source;
  std::vector<Launch> launches;
};

struct CUstream_st {
  CUcontext context;
  std::deque<Launch> waiting{};
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  std::vector<Launch> captured{};
};

namespace {

/// Owns the objects behind one kind of handle. Addresses are never reused, so a stale one is
/// caught.
template <class Object> class Handles {
public:
  Object *add(Object object) {
    return *live.insert(&objects.emplace_back(std::move(object))).first;
  }
  Object &operator[](Object *handle) const {
    if (!live.contains(handle))
      fail(CUDA_ERROR_INVALID_HANDLE, "the stream or graph does not exist");
    return *handle;
  }
  void remove(Object *handle) {
    (*this)[handle] = {};
    live.erase(handle);
  }

  std::set<Object *> live;

private:
  std::deque<Object> objects;
};

struct State {
  std::mutex mutex;
  Handles<CUstream_st> streams;
  Handles<CUgraph_st> graphs;
  Handles<CUgraphExec_st> executables;
};

State &state() {
  // Never destroyed, because clients destroy graphs from their own static destructors.
  static auto *state = new State;
  return *state;
}

std::atomic<unsigned> captures;

thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
thread_local CUdevice currentDevice = 0;
thread_local std::map<CUdevice, CUstream> currentStreams;
thread_local std::vector<Buffer> declared;
thread_local CUresult nextFailure = CUDA_SUCCESS;

template <class Body> CUresult enterLocked(const char *entryPoint, Body body) {
  return enter(entryPoint, Needs::Init, [&] {
    std::scoped_lock lock(state().mutex);
    body();
  });
}

void checkNotCapturing(CUstream_st &stream) {
  if (stream.status == CU_STREAM_CAPTURE_STATUS_NONE)
    return;
  stream.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this is not permitted while a stream is capturing");
}

void submit(std::vector<Launch> launches, CUstream handle, const std::vector<Buffer> &buffers) {
  if (CUresult code = std::exchange(nextFailure, CUDA_SUCCESS))
    fail(code, "a test asked for this launch to fail");
  recordLaunch();
  for (Launch &launch : launches) {
    if (!launch.kernel->context)
      fail(CUDA_ERROR_INVALID_HANDLE, "'", launch.kernel->name, "' has been unloaded");
    if (launch.kernel->context != currentContext)
      fail(CUDA_ERROR_INVALID_HANDLE, "'", launch.kernel->name, "' was loaded in another context");
    if (!buffers.empty())
      launch.buffers = buffers;
    if (!handle) {
      launch.run();
      continue;
    }
    std::scoped_lock lock(state().mutex);
    CUstream_st &stream = state().streams[handle];
    if (stream.context != currentContext)
      fail(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
    if (stream.status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call spoiled the capture");
    if (stream.status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
      stream.captured.push_back(std::move(launch));
    else
      stream.waiting.push_back(std::move(launch));
  }
}

} // namespace

void standin::checkSafeDuringCapture() {
  if (captures == 0 || captureMode == CU_STREAM_CAPTURE_MODE_RELAXED)
    return;
  std::scoped_lock lock(state().mutex);
  for (CUstream stream : state().streams.live)
    checkNotCapturing(*stream);
}

bool standin::isWaiting(const Kernel &kernel) {
  std::scoped_lock lock(state().mutex);
  return std::ranges::any_of(state().streams.live, [&](CUstream stream) {
    return std::ranges::any_of(
        stream->waiting, [&](const Launch &launch) { return launch.kernel.get() == &kernel; });
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **kernelParams, void **extra) {
  const std::vector<Buffer> buffers = std::exchange(declared, {});
  recordCall(__func__);
  return enter(__func__, Needs::Context, [&] {
    submit({prepare({function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes,
                     kernelParams, extra, nullptr, nullptr})},
           stream, buffers);
  });
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return enter(__func__, Needs::Context, [&] {
    if (flags != CU_STREAM_NON_BLOCKING)
      fail(CUDA_ERROR_NOT_SUPPORTED, "streams must be non-blocking, as PyTorch's are");
    std::scoped_lock lock(state().mutex);
    *nonNull(stream) = state().streams.add({currentContext});
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return enter(__func__, Needs::Init, [&] {
    std::deque<Launch> waiting;
    if (stream) {
      std::scoped_lock lock(state().mutex);
      checkNotCapturing(state().streams[stream]);
      waiting.swap(stream->waiting);
    }
    for (const Launch &launch : waiting)
      launch.run();
  });
}

CUresult cuCtxSynchronize() {
  return enter(__func__, Needs::Context, [&] {
    std::vector<Launch> waiting;
    for (std::scoped_lock lock(state().mutex); CUstream stream : state().streams.live) {
      if (stream->context != currentContext)
        continue;
      checkNotCapturing(*stream); // whatever this thread's capture mode
      std::ranges::move(std::exchange(stream->waiting, {}), std::back_inserter(waiting));
    }
    for (const Launch &launch : waiting)
      launch.run();
  });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return enterLocked(__func__, [&] {
    if (!stream || mode != CU_STREAM_CAPTURE_MODE_GLOBAL)
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "capture needs a side stream and global mode");
    checkNotCapturing(state().streams[stream]);
    stream->status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    ++captures;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return enterLocked(__func__, [&] {
    const auto status =
        std::exchange(state().streams[stream].status, CU_STREAM_CAPTURE_STATUS_NONE);
    if (status == CU_STREAM_CAPTURE_STATUS_NONE)
      fail(CUDA_ERROR_INVALID_VALUE, "the stream is not capturing");
    --captures;
    std::vector<Launch> launches = std::exchange(stream->captured, {});
    if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call spoiled the capture");
    *nonNull(graph) = state().graphs.add({std::move(launches), {}});
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return enterLocked(__func__, [&] {
    *nonNull(status) = stream ? state().streams[stream].status : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  return enter(__func__, Needs::Init, [&] { std::swap(*nonNull(mode), captureMode); });
}

CUresult cuGraphCreate(CUgraph *graph, unsigned /*flags*/) {
  return enterLocked(__func__, [&] { *nonNull(graph) = state().graphs.add({}); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return enterLocked(__func__, [&] { state().graphs.remove(graph); });
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                 size_t dependencyCount, const CUDA_KERNEL_NODE_PARAMS *params) {
  return enterLocked(__func__, [&] {
    std::deque<CUgraphNode_st> &nodes = state().graphs[graph].nodes;
    if (dependencyCount != std::min<size_t>(graph->launches.size(), 1) ||
        (dependencyCount == 1 && (nodes.empty() || *nonNull(dependencies) != &nodes.back())))
      fail(CUDA_ERROR_NOT_SUPPORTED, "each node must depend on the one before it, and no other");
    graph->launches.push_back(prepare(*nonNull(params)));
    *nonNull(node) = &nodes.emplace_back(CUgraphNode_st{graph, graph->launches.size() - 1});
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  recordCall(__func__);
  return enter(__func__, Needs::Context, [&] {
    checkSafeDuringCapture();
    std::scoped_lock lock(state().mutex);
    *nonNull(executable) = state().executables.add({graph, state().graphs[graph].launches});
  });
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS *params) {
  recordCall(__func__);
  return enterLocked(__func__, [&] {
    const CUgraph_st &source = state().graphs[state().executables[executable].source];
    if (nonNull(node)->graph != &source || node->position >= executable->launches.size())
      fail(CUDA_ERROR_INVALID_VALUE, "the node is not in the graph that was instantiated");
    executable->launches[node->position] = prepare(*nonNull(params));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const std::vector<Buffer> buffers = std::exchange(declared, {});
  recordCall(__func__);
  return enter(__func__, Needs::Context, [&] {
    std::unique_lock lock(state().mutex);
    if (stream)
      checkNotCapturing(state().streams[stream]);
    std::vector<Launch> launches = state().executables[executable].launches;
    lock.unlock();
    submit(std::move(launches), stream, buffers);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return enter(__func__, Needs::Init, [&] {
    checkSafeDuringCapture();
    std::scoped_lock lock(state().mutex);
    state().executables.remove(executable);
  });
}

int standInCurrentDevice() { return currentDevice; }
CUstream standInCurrentStream() { return currentStreams[currentDevice]; }
void standInSetDevice(CUdevice device) { currentDevice = device; }
void standInSetStream(CUstream stream) { currentStreams[currentDevice] = stream; }
void standInFailNextLaunch(CUresult code) { nextFailure = code; }

void standInDeclareBuffer(const void *address, uint64_t bytes, void (*release)(void *),
                          void *owner) {
  declared.push_back({reinterpret_cast<Bits>(address), bytes,
                      release ? std::shared_ptr<void>(owner, release) : nullptr});
}
