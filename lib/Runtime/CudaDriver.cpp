#include "CudaDriver.h"

#include <ATen/ceil_div.h>

namespace trace {
namespace {

/// Each chunk gets the same number of workers, which stride over the rows. A worker keeps what all
/// rows share in registers, so it gets many rows, but only once the device is full.
int64_t countWorkers(const Kernel &kernel, int64_t resident, const Symbols &symbols) {
  constexpr int64_t maxRowsEach = 32;
  const int64_t rows = kernel.rows.evaluate(symbols);
  const int64_t chunks = at::ceil_div<int64_t>(kernel.extent.evaluate(symbols), kernel.chunk);
  if (kernel.workers != 0 || chunks == 0)
    return kernel.workers * std::max<int64_t>(chunks, 1);
  const int64_t wave = std::max<int64_t>(resident / chunks, 1);
  return chunks * std::min(rows, wave * at::ceil_div<int64_t>(rows, wave * maxRowsEach));
}

} // namespace

bool isMisplaced(const at::Tensor &tensor, c10::Device device) {
  return tensor.device() != device || addressOf(tensor) % gpuBufferAlignment != 0;
}

CudaModule::Loaded &CudaModule::loadedOn(c10::Device place) {
  const CudaApi &api = CudaApi::get();
  const int ordinal = api.ordinalOf(place);
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Loaded> &known = devices[ordinal];
  if (known)
    return *known;
  int device = 0;
  api.check(api.cuInit(0), "start", "the driver");
  api.check(api.cuDeviceGet(&device, ordinal), "find", "the device");
  auto property = [&](CudaApi::Property attribute) {
    int value = 0;
    api.check(api.cuDeviceGetAttribute(&value, attribute, device), "query", "the device");
    return value;
  };
  // The PTX is for sm_80, which the driver compiles for any later device too.
  if (property(CudaApi::MajorVersion) < 8)
    throw UnsupportedCall(c10::str("cuda:", ordinal, " has compute capability ",
                                   property(CudaApi::MajorVersion), ".",
                                   property(CudaApi::MinorVersion), ", and kernels need 8.0"));

  const RelaxedCapture relaxed;
  auto loaded = std::make_unique<Loaded>();
  api.check(api.cuDevicePrimaryCtxRetain(&loaded->context, device), "get", "the context");
  const CurrentContext current(loaded->context);
  if (!program.kernels.empty())
    loaded->module = loadModule(loaded->context, program.ptx,
                                /*mayWait=*/!api.isCapturing(api.currentStream(place)));
  for (const Kernel &kernel : program.kernels) {
    Entry &entry = loaded->entries.emplace_back();
    api.check(api.cuModuleGetFunction(&entry.function, loaded->module->handle, kernel.name.c_str()),
              "find", kernel.name);
    int blocks = 0;
    api.check(api.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, entry.function,
                                                              int(kernel.threadsPerBlock), 0),
              "query", kernel.name);
    entry.residentWorkers = int64_t(blocks) * property(CudaApi::Multiprocessors) *
                            (kernel.threadsPerBlock / kernel.threadsPerWorker);
  }
  known = std::move(loaded);
  return *known;
}

CudaLauncher::CudaLauncher(CudaModule &module, c10::Device device)
    : program(module.program), device(device), loaded(module.loadedOn(device)) {}

void CudaLauncher::findStream() {
  context.emplace(loaded.context);
  stream = api.currentStream(device);
  const bool isCapturing = api.isCapturing(stream);
  if (isCapturing)
    loaded.module->wasCaptured = true;
  // A capture records kernels, and cannot record the launch of a graph.
  usesGraphs = program.cudaGraphs && !isCapturing;
}

void CudaLauncher::launch(unsigned index, std::span<const Slot> operands,
                          std::span<const at::Tensor> slots, const Symbols &symbols) {
  // Kernels that move this much outlast their launches, so holding more would gain nothing.
  constexpr size_t maxHeldBytes = size_t(64) << 20;
  const Kernel &kernel = program.kernels[index];
  const CudaModule::Entry &entry = loaded.entries[index];
  const int64_t blocks = at::ceil_div<int64_t>(countWorkers(kernel, entry.residentWorkers, symbols),
                                               kernel.threadsPerBlock / kernel.threadsPerWorker);
  if (blocks == 0)
    return;
  TORCH_CHECK(blocks <= INT32_MAX, kernel.name, " needs ", blocks, " blocks, more than a grid has");
  if (!context)
    findStream();
  c10::SmallVector<const at::Tensor *, 16> buffers;
  std::list<at::Tensor> copies;
  for (Slot slot : operands) {
    const at::Tensor *&buffer = buffers.emplace_back(&slots[slot]);
    if (isMisplaced(*buffer, device)) {
      submit(); // the copy is work in the stream too
      buffer = &copies.emplace_back(copyInto(Layout(*buffer), *buffer, device));
    }
  }
  pending.push_back({entry.function, unsigned(blocks), kernel.threadsPerBlock, {}});
  latestName = kernel.name;
  for (const at::Tensor *buffer : buffers) {
    pending.back().arguments.push_back(addressOf(*buffer));
    if (!usesGraphs && !device.is_cpu())
      continue;
    // An empty broadcast has an element all the same, which a kernel may touch.
    const c10::Storage &storage = buffer->storage();
    held.push_back(buffer->numel() == 0
                       ? Buffer{storage, storage.data(), storage.nbytes()}
                       : Buffer{storage, buffer->const_data_ptr(), bytesOf(*buffer)});
    heldBytes += held.back().bytes;
  }
  pending.back().arguments.append(symbols);
  if (!usesGraphs || heldBytes > maxHeldBytes)
    submit();
}

void CudaLauncher::submit() {
  if (pending.empty())
    return;
  if (device.is_cpu())
    for (const Buffer &buffer : held)
      api.declare(buffer.storage, buffer.address, buffer.bytes);
  if (pending.size() > 1) {
    loaded.graphs.launch({pending.data(), pending.size()}, submitted, stream);
  } else {
    c10::SmallVector<void *, 16> parameters;
    const CudaApi::KernelNode node = pending.front().describe(parameters);
    api.check(api.cuLaunchKernel(node.function, node.grid[0], 1, 1, node.block[0], 1, 1, 0, stream,
                                 node.parameters, nullptr),
              "launch", latestName);
  }
  submitted += pending.size();
  pending.clear();
  held.clear();
  heldBytes = 0;
}

void CudaLauncher::flush() {
  submit();
  context.reset(); // a call may leave another stream or context current
}

} // namespace trace
