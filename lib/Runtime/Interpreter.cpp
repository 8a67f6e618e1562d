#include "Executable.h"
#include "Multiply.h"
#include "Workers.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <ATen/ops/_assert_async.h>

namespace trace {

class Interpreter {
public:
  Interpreter(const Executable &executable, Run &run)
      : executable(executable), program(*executable.program), run(run), onDevice(run.device) {}

  void runAll() {
    if (program.device == Device::Cuda)
      gpu.emplace(executable.cuda, run.device);
    for (const Instruction &next : program.instructions) {
      instruction = &next;
      if (gpu && !std::holds_alternative<Launch>(next.action) &&
          !std::holds_alternative<Allocate>(next.action) &&
          !std::holds_alternative<View>(next.action))
        gpu->flush();
      std::visit([this](const auto &action) { execute(action); }, next.action);
      for (Slot slot : next.lastUses)
        run.slots[slot].reset();
    }
    if (gpu)
      gpu->flush();
  }

private:
  const at::Tensor &operand(size_t index) const { return run.slots[instruction->operands[index]]; }
  at::Tensor &result() { return run.slots[instruction->results.front()]; }

  void execute(const Allocate &action) {
    const Layout layout(action.spec, run.symbols);
    // Another stream may still be reading what a GPU program was given.
    const bool hasDonor =
        !instruction->operands.empty() &&
        (run.device.is_cpu() || instruction->operands[0] >= program.arguments.size());
    result() =
        hasDonor ? allocateOver(operand(0), layout, run.device) : allocate(layout, run.device);
  }

  void execute(const View &action) {
    result() = viewOf(operand(0), {action.spec, run.symbols}, action.offset.evaluate(run.symbols));
  }

  void execute(const Matmul &action) {
    const bool adds = instruction->operands.size() == 3;
    result() = adds ? operand(2) : allocate({action.spec, run.symbols}, run.device);
    multiply(result(), operand(0), operand(1), adds);
  }

  void execute(const Assert &action) {
    if (!operand(0).is_cpu())
      return at::_assert_async(operand(0), action.message);
    const bool holds = *operand(0).const_data_ptr<bool>();
    TORCH_CHECK_INDEX(holds || !action.indexError, action.message, " (at ", instruction->location,
                      ")");
    TORCH_CHECK(holds, action.message, " (at ", instruction->location, ")");
  }

  std::vector<at::Tensor> callOut(const Call &call) {
    std::vector<at::Tensor> tensors;
    tensors.reserve(instruction->operands.size());
    for (Slot slot : instruction->operands)
      tensors.push_back(run.slots[slot]);
    if (const auto &op = executable.operators[instruction - program.instructions.data()]) {
      try {
        tensors = callOperator(*op, call, std::move(tensors), run.symbols);
      } catch (c10::Error &error) {
        error.add_context(c10::str("in '", call.name, "' at ", instruction->location));
        throw;
      }
    } else {
      const at::NoGradGuard noGrad;
      tensors = executable.functions->at(call.name)(tensors);
    }
    checkResults(call, tensors, run.symbols, run.device, instruction->location);
    return tensors;
  }

  std::vector<at::Tensor> callOut(const Seed &) {
    at::Tensor seed = allocate({TensorSpec{ElementType::I64}, run.symbols}, run.device);
    // On a GPU, PyTorch's own kernel draws it, which is right under graph capture too.
    if (!seed.is_cpu())
      return {seed.random_()};
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    const std::scoped_lock lock(generator.mutex());
    *seed.mutable_data_ptr<int64_t>() = int64_t(generator.get<at::CPUGeneratorImpl>()->random64());
    return {seed};
  }

  /// A `Call` or a `Seed`. The parts of one backward share its results.
  template <class Action> void execute(const Action &action) {
    std::vector<at::Tensor> results;
    if (run.effects && action.effect) {
      if (!run.effects->contains(*action.effect))
        run.effects->emplace(*action.effect, callOut(action));
      results = run.effects->at(*action.effect);
    } else {
      results = callOut(action);
    }
    for (size_t index = 0; index < results.size(); ++index)
      run.slots[instruction->results[index]] = std::move(results[index]);
  }

  void execute(const Launch &action) {
    const Kernel &kernel = program.kernels[action.kernel];
    RECORD_FUNCTION(kernel.name.c_str(), c10::ArrayRef<const c10::IValue>());
    if (gpu)
      return gpu->launch(action.kernel, instruction->operands, run.slots, run.symbols);
    const int64_t items = kernel.rows.evaluate(run.symbols) *
                          ((kernel.extent.evaluate(run.symbols) + kernel.chunk - 1) / kernel.chunk);
    if (items == 0 && kernel.workers == 0)
      return;
    c10::SmallVector<int64_t, 32> arguments;
    for (Slot slot : instruction->operands)
      arguments.push_back(addressOf(run.slots[slot]));
    for (size_t index = 0; index < action.offsets.size(); ++index)
      arguments[index] +=
          action.offsets[index].evaluate(run.symbols) * operand(index).element_size();
    arguments.append(run.symbols);
    runOnCpu(kernel, items, arguments.data());
  }

  void runOnCpu(const Kernel &kernel, int64_t items, const int64_t *arguments) const {
    // Waking a thread takes about as long as this many elements.
    constexpr int64_t grain = 16384;
    const int64_t shares = kernel.elements.evaluate(run.symbols) / grain;
    int64_t workers = kernel.workers;
    if (workers == 0)
      workers = shares < 2 ? 1 : std::min<int64_t>({shares, items, at::get_num_threads()});
    auto work = [&](int64_t worker) { kernel.entry(arguments, worker, workers); };
    if (workers > 1 && shares >= 2)
      return runWorkers(workers, work);
    for (int64_t worker = 0; worker < workers; ++worker)
      work(worker);
  }

  const Executable &executable;
  const Program &program;
  Run &run;
  const c10::DeviceGuard onDevice;
  const Instruction *instruction = nullptr;
  std::optional<CudaLauncher> gpu;
};

void interpret(const Executable &executable, Run &run) { Interpreter(executable, run).runAll(); }

} // namespace trace
