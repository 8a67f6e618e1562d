#pragma once

#include "Calls.h"
#include "CudaDriver.h"

#include "trace/Runtime/ForkSafeMutex.h"

#include <torch/csrc/autograd/edge.h>

namespace trace {

/// One run of a program.
struct Run {
  std::vector<at::Tensor> slots;
  Symbols symbols;
  c10::Device device = at::kCPU;
  /// The results of calls with effects that an earlier part of the same backward made.
  std::map<unsigned, std::vector<at::Tensor>> *effects = nullptr;
};

/// A program with what running it needs: operators found, kernels loaded, backwards compiled.
class Executable : public std::enable_shared_from_this<Executable> {
public:
  Executable(std::shared_ptr<const Program> program,
             std::shared_ptr<const HostFunctions> functions);

  /// Runs the instructions on arguments that fit the program, gives the results their history if
  /// any of `edges`, one for each differentiable argument, is valid, and overwrites arguments.
  /// `originals` are the arguments as the caller passed them.
  std::vector<at::Tensor> call(Run run, c10::ArrayRef<at::Tensor> originals,
                               torch::autograd::edge_list edges) const;

  /// The backward that is about to run.
  std::shared_ptr<const Executable> backwardFor(const BackwardRequest &request) const;
  /// Whether another backward is worth compiling just for the strides of its cotangents.
  bool hasRoomForLayouts() const;

  const std::shared_ptr<const Program> program;
  /// Which arguments the program reads.
  std::vector<bool> reads;
  /// The differentiable arguments, grouped by the results whose gradients reach them directly.
  std::vector<std::vector<unsigned>> inputGroups;
  /// Those that only a saved value's gradient reaches, such as a tensor that a hook reads.
  std::vector<unsigned> secondOrderInputs;

private:
  friend class Interpreter;
  void groupInputs(const Autograd &autograd);

  std::shared_ptr<const HostFunctions> functions;
  /// For each instruction that is a library call, its operator.
  std::vector<std::optional<c10::OperatorHandle>> operators;
  mutable CudaModule cuda;
  mutable ForkSafeMutex<Executable> mutex;
  mutable std::map<BackwardRequest, std::shared_ptr<const Executable>> backwards;
};

/// Runs the program's instructions.
void interpret(const Executable &executable, Run &run);

} // namespace trace
