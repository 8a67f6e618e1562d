// Loads and launches a program's GPU kernels.
#pragma once

#include "CudaGraphCache.h"
#include "CudaModules.h"
#include "Tensors.h"

namespace trace {

/// Whether a GPU kernel needs a copy of the tensor: a CPU scalar, or a view at an odd offset. Only
/// what a program is given can be one.
bool isMisplaced(const at::Tensor &tensor, c10::Device device);

/// A program's PTX, loaded on each device when it first runs there.
class CudaModule {
public:
  explicit CudaModule(const Program &program) : program(program) {}

private:
  friend class CudaLauncher;

  struct Entry {
    void *function = nullptr;
    /// How many of the kernel's workers the device runs at once.
    int64_t residentWorkers = 0;
  };
  struct Loaded {
    void *context = nullptr;
    std::shared_ptr<LoadedModule> module;
    std::vector<Entry> entries;
    CudaGraphCache graphs;
  };
  Loaded &loadedOn(c10::Device place);

  const Program &program;
  std::mutex mutex;
  std::map<int, std::unique_ptr<Loaded>> devices;
};

/// Launches the kernels of one run on PyTorch's current stream, and never waits for them.
class CudaLauncher {
public:
  /// Throws `UnsupportedCall` if the device or its driver cannot run the program.
  CudaLauncher(CudaModule &module, c10::Device device);

  /// With CUDA graphs, the launch may be put off until `flush`.
  void launch(unsigned kernel, std::span<const Slot> operands, std::span<const at::Tensor> slots,
              const Symbols &symbols);
  /// Must come before anything else that uses the stream, and at the end.
  void flush();

private:
  struct Buffer {
    c10::Storage storage;
    const void *address;
    size_t bytes;
  };
  void findStream();
  void submit();

  const CudaApi &api = CudaApi::get();
  const Program &program;
  c10::Device device;
  CudaModule::Loaded &loaded;
  /// Both are set from a launch until the next `flush`.
  std::optional<CurrentContext> context;
  void *stream = nullptr;
  bool usesGraphs = false;

  c10::SmallVector<KernelCall, 1> pending;
  /// What they touch. Freed any earlier, it could go to work that reaches the stream first.
  std::vector<Buffer> held;
  size_t heldBytes = 0, submitted = 0;
  std::string_view latestName;
};

} // namespace trace
