#include "Npy.h"
#include "Source.h"
#include "Step.h"
#include "Text.h"

#include "trace/Compiler/Compiler.h"
#include "trace/Program/Encoding.h"
#include "trace/Runtime/Model.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/InitLLVM.h"

#include <ATen/Parallel.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>

namespace trace {
namespace {

namespace cl = llvm::cl;

struct Flags {
  cl::OptionCategory category{"trace-run options"};
  cl::cat listed{category};

  cl::opt<std::string> path{cl::Positional, cl::Required, cl::desc("<file, or - for stdin>"),
                            listed};
  cl::opt<std::string> entry{"entry", cl::value_desc("name"), listed,
                             cl::desc("The trace to run (default: each in the file)")};
  cl::list<std::string> inputs{
      "input", cl::value_desc("json"), listed,
      cl::desc(
          "The next argument: JSON, a .npy file, a number to fill it with, or random (default)")};
  cl::list<std::string> cotangents{
      "cotangent", cl::value_desc("json"), listed,
      cl::desc("The next differentiable result's cotangent, as for --input, or none (default: 1)")};
  cl::list<std::string> sizes{"size", cl::CommaSeparated, cl::value_desc("s0=8"), listed,
                              cl::desc("The value of a symbol that no input fixes")};
  cl::opt<uint64_t> seed{"seed", cl::value_desc("number"), listed,
                         cl::desc("Seeds the random values (default: 0)")};
  cl::list<Device> devices{"device", cl::CommaSeparated, listed,
                           cl::desc("Where to run. --save takes several"),
                           cl::values(clEnumValN(Device::Cpu, "cpu", "Vector code (default)"),
                                      clEnumValN(Device::Cuda, "cuda", "PTX"))};
  cl::list<std::string> plugins{"load-pass-plugin", cl::value_desc("library"), listed,
                                cl::desc("Load passes and ops from a plugin")};
  cl::opt<bool> split{"split-input-file", listed,
                      cl::desc("Treat each part between lines of // ----- as a file")};
  cl::opt<std::string> save{"save", cl::value_desc("file"), listed,
                            cl::desc("Write the compiled trace and its backward, and run nothing")};
  cl::opt<std::string> outputFolder{"output-dir", cl::value_desc("folder"), listed,
                                    cl::desc("Write the results and the gradients as .npy files")};
  cl::opt<std::string> passes{"passes", cl::value_desc("list"), listed,
                              cl::desc("More passes to run on the trace")};
  cl::opt<std::string> cpu{"cpu", cl::value_desc("name"), listed,
                           cl::desc("The LLVM CPU to compile for (default: the host's)")};
  cl::opt<unsigned> repeat{"repeat", cl::value_desc("count"), listed,
                           cl::desc("Time this many steps, and print the median")};
  cl::opt<bool> checkGradients{
      "check-gradients", listed,
      cl::desc("Compare an f64 trace's gradients with finite differences, for random cotangents")};
};

std::map<unsigned, int64_t> parseSymbols(llvm::ArrayRef<std::string> assignments) {
  std::map<unsigned, int64_t> symbols;
  for (const std::string &assignment : assignments) {
    auto [name, number] = llvm::StringRef(assignment).split('=');
    unsigned symbol = 0;
    int64_t value = 0;
    if (!name.consume_front("s") || name.getAsInteger(10, symbol) ||
        number.getAsInteger(10, value) || value < 0)
      throw std::invalid_argument("--size takes a symbol and a count, as in s0=8, but got '" +
                                  assignment + "'");
    symbols[symbol] = value;
  }
  return symbols;
}

double medianMicroseconds(const Step &step, unsigned count, c10::Device device) {
  using Clock = std::chrono::steady_clock;
  auto now = [&] {
    if (device.is_cuda())
      c10::impl::getDeviceGuardImpl(at::kCUDA)->synchronizeDevice(device.index());
    return Clock::now();
  };
  std::vector<double> times;
  while (times.size() < count) {
    const Clock::time_point start = now();
    step.run();
    times.push_back(std::chrono::duration<double, std::micro>(now() - start).count());
  }
  std::ranges::sort(times);
  return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

void print(const char *role, size_t index, const c10::IValue &value) {
  llvm::outs() << "  " << role << " " << index << ": "
               << (value.isInt() ? "index = " + std::to_string(value.toInt())
                                 : describeTensor(value.toTensor()))
               << "\n";
}

CompileOptions optionsFor(const std::string &entry, Device device, const Flags &flags) {
  return {.device = device,
          .threads = unsigned(at::get_num_threads()),
          .cpu = flags.cpu,
          .passes = flags.passes,
          .verify = true,
          .entry = entry,
          .plugins = {flags.plugins.begin(), flags.plugins.end()}};
}

void save(const Source &source, const std::string &entry, const Flags &flags) {
  SavedModel model{.name = "@" + entry};
  for (const Device device : flags.devices)
    model.programs.push_back(
        precompile(source.text, source.name, optionsFor(entry, device, flags)));
  model.argumentCount = model.programs.front().arguments.size();
  model.returnsOneTensor = model.programs.front().results.size() == 1;
  writeModel(model, flags.save);
}

/// The program in a file that `--save` wrote.
std::shared_ptr<const Program> loadSaved(const Flags &flags) {
  for (SavedProgram &saved : readModel(flags.path).programs) {
    if (!saved.conditions.empty() ||
        !llvm::all_of(saved.arguments, [](auto &f) { return f.op == Formula::Op::Argument; }))
      throw std::invalid_argument("trace_mlir.export wrote this file; load it with "
                                  "trace_mlir.load or trace::Model");
    if (saved.forward.device == flags.devices[0])
      return instantiate(std::move(saved.forward), std::move(saved.backward));
  }
  throw std::invalid_argument("the file has no code for this --device");
}

/// Prints each tensor, and writes it if there is a folder.
void report(const Step::Outcome &outcome, const std::string &folder) {
  if (const auto error =
          folder.empty() ? std::error_code() : llvm::sys::fs::create_directories(folder))
    throw std::runtime_error("cannot make '" + folder + "': " + error.message());
  auto show = [&](const char *role, const char *file, size_t index, const at::Tensor &tensor) {
    print(role, index, tensor);
    if (!folder.empty() && tensor.defined())
      writeNpy(c10::str(folder, "/", file, index, ".npy"), tensor);
  };
  for (size_t index = 0; index < outcome.results.size(); ++index)
    show("result", "result", index, outcome.results[index]);
  for (const auto &[index, tensor] : outcome.overwritten)
    show("overwritten argument", "argument", index, tensor);
  for (const auto &[index, gradient] : outcome.gradients)
    show("gradient", "gradient", index, gradient);
}

void run(const std::shared_ptr<const Program> &program, const Flags &flags,
         const InputOptions &inputOptions) {
  const Step step(program, makeInputs(*program, inputOptions));
  llvm::outs() << "@" << program->name << "\n";
  for (size_t index = 0; index < step.inputs.arguments.size(); ++index)
    print("argument", index, step.inputs.arguments[index]);

  const Step::Outcome outcome = step.run();
  report(outcome, flags.outputFolder);

  if (flags.checkGradients) {
    const int64_t checked = step.checkGradients(outcome.gradients);
    llvm::outs() << "  gradients match finite differences at " << checked << " elements\n";
  }
  if (flags.repeat > 0) {
    const double time = medianMicroseconds(step, flags.repeat, inputOptions.device);
    llvm::outs() << llvm::format("  median of %u steps: %.1f us\n", unsigned(flags.repeat), time);
  }
}

/// Runs `work`, and reports what it throws as an error at `place`.
bool attempt(const std::string &place, llvm::function_ref<void()> work) {
  std::string message;
  try {
    work();
    return true;
  } catch (const CompileError &error) {
    message = error.what();
    // The compiler's diagnostics come with their own place.
    if (!llvm::StringRef(message).contains("error: "))
      message = place + ": error: " + message;
  } catch (const c10::Error &error) {
    message = place + ": error: " + error.what_without_backtrace();
  } catch (const std::exception &error) {
    message = place + ": error: " + error.what();
  }
  llvm::outs().flush();
  llvm::errs() << message << "\n";
  return false;
}

bool runSource(const Source &source, const Flags &flags, const InputOptions &inputOptions) {
  if (isSealed(source.text) && flags.save.empty())
    return attempt(source.name, [&] { run(loadSaved(flags), flags, inputOptions); });
  std::vector<TraceEntry> entries;
  bool succeeded = attempt("trace-run", [&] {
    auto found = chooseTraces(source, flags.entry, {flags.plugins.begin(), flags.plugins.end()});
    if ((found.size() > 1 || flags.split) && !(flags.save.empty() && flags.outputFolder.empty()))
      throw std::invalid_argument("--save and --output-dir take one trace; name it with --entry");
    entries = std::move(found);
  });
  for (const TraceEntry &entry : entries)
    succeeded &= attempt(entry.location, [&] {
      if (!flags.save.empty())
        return save(source, entry.name, flags);
      run(compile(source.text, source.name, optionsFor(entry.name, flags.devices[0], flags)), flags,
          inputOptions);
    });
  return succeeded;
}

bool runAll(const Flags &flags) {
  std::vector<Source> sources;
  InputOptions inputOptions{.arguments = {flags.inputs.begin(), flags.inputs.end()},
                            .cotangents = {flags.cotangents.begin(), flags.cotangents.end()},
                            // Ones would hide a gradient that lands in the wrong place.
                            .defaultCotangent = flags.checkGradients ? "random" : "1",
                            .seed = flags.seed};
  if (!attempt("trace-run", [&] {
        inputOptions.symbols = parseSymbols(flags.sizes);
        sources = readSources(flags.path, flags.split);
        if (!flags.save.empty())
          return;
        if (flags.devices.size() > 1)
          throw std::invalid_argument("only --save takes several devices");
        inputOptions.device = openDevice(flags.devices[0]);
      }))
    return false;
  bool succeeded = true;
  for (const Source &source : sources)
    succeeded &= runSource(source, flags, inputOptions);
  return succeeded;
}

} // namespace
} // namespace trace

int main(int argc, char **argv) {
  const llvm::InitLLVM init(argc, argv);
  trace::hideLlvmOptions();
  trace::registerPassOptions();
  trace::Flags flags;
  llvm::cl::ParseCommandLineOptions(argc, argv, "Runs traces forward and backward\n");
  if (flags.devices.empty())
    flags.devices.push_back(trace::Device::Cpu);
  // A program from the cache would go through no passes to print or count.
  for (const auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (name.starts_with("mlir-") && option->getNumOccurrences() > 0)
      setenv("TRACE_CACHE_MIB", "0", /*replace=*/1);
  return trace::runAll(flags) ? EXIT_SUCCESS : EXIT_FAILURE;
}
