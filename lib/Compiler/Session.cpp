#include "Session.h"
#include "BuildProgram.h"
#include "Plugins.h"
#include "SourceText.h"

#include "trace/Compiler/Cancel.h"
#include "trace/Target/Target.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace trace {

static thread_local std::function<bool()> isCancelled;

void cancelCompilingWhen(std::function<bool()> condition) { isCancelled = std::move(condition); }

static void listPasses(raw_ostream &out) {
  OpPassManager known;
  (void)parsePassPipeline(TRACE_PASSES ",canonicalize,cse", known);
  out << "Besides those of plugins, the passes and their options' defaults are:";
  for (Pass &pass : known.getPasses())
    pass.printAsTextualPipeline(out << "\n  ");
}

Workspace::Workspace() : context(MLIRContext::Threading::DISABLED) {
  registerPasses();
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
}

std::shared_ptr<Workspace> Workspace::current() {
  constexpr unsigned usesPerWorkspace = 64;
  static std::mutex mutex;
  static std::shared_ptr<Workspace> latest;
  static unsigned uses = 0;
  // LLVM cannot recover from a failed allocation, so one fails here instead if memory is short.
  constexpr size_t spareBytes = size_t(64) << 20;
  ::operator delete(::operator new(spareBytes));
  const std::scoped_lock lock(mutex);
  if (uses++ % usesPerWorkspace == 0)
    latest = std::make_shared<Workspace>();
  return latest;
}

Session::Session(const CompileOptions &options, std::shared_ptr<Workspace> workspace)
    : workspace(std::move(workspace)), options(options), lock(this->workspace->mutex),
      handler(sources, &this->workspace->context, errorStream) {
  loadPlugins(options.plugins);
  DialectRegistry registry;
  registerPluginDialects(registry);
  this->workspace->context.appendDialectRegistry(registry);
}

void Session::check(LogicalResult result, const char *replay) {
  if (failed(result))
    history.push_back({"check", replay});
  check(result);
}

void Session::check(LogicalResult result) {
  if (failed(result))
    throw CompileError(StringRef(errors).rtrim().str());
}

void Session::fail(InFlightDiagnostic error) {
  error.report();
  check(failure());
}

OwningOpRef<ModuleOp> Session::parseAll(std::string_view source, std::string_view name) {
  if (sources.getNumBuffers() == 0) // a reproducer has the same source parsed again
    sources.AddNewSourceBuffer(
        llvm::MemoryBuffer::getMemBufferCopy(parsablePart(source, name), name), {});
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &workspace->context);
  check(success(bool(module)));
  return module;
}

OwningOpRef<ModuleOp> Session::parse(std::string_view source, std::string_view name) {
  OwningOpRef<ModuleOp> module = parseAll(source, name);
  SmallVector<StringRef> names;
  for (FuncOp func : llvm::make_early_inc_range(module->getOps<FuncOp>())) {
    if (options.entry.empty() || func.getName() == options.entry)
      names.push_back(func.getName());
    else
      func.erase();
  }
  if (names.empty())
    fail(module->emitError() << "there is no 'trace.func" << (options.entry.empty() ? "" : " @")
                             << options.entry << "'");
  if (names.size() > 1)
    fail(module->emitError() << "name the trace to compile: one of " << llvm::join(names, ", "));
  constexpr size_t maxOps = 250'000;
  size_t ops = 0;
  FuncOp func = *module->getOps<FuncOp>().begin();
  func.getBody().walk([&](Operation *) { ++ops; });
  if (ops > maxOps)
    fail(func.emitError() << "the trace has " << ops << " ops, but the limit is " << maxOps);
  return module;
}

void Session::run(ModuleOp module, const PipelineStage &stage) {
  PassManager manager(module->getName());
  manager.enableVerifier(options.verify || stage.name == "passes");
  (void)applyPassManagerCLOptions(manager); // only a tool registers them
  history.push_back(stage);
  {
    const std::unique_lock registry = lockPassRegistry();
    if (failed(parsePassPipeline(stage.passes, manager, errorStream))) {
      listPasses(errorStream);
      check(failure());
    }
  }
  check(manager.run(module));
  if (isCancelled && isCancelled())
    throw std::runtime_error("the compilation was cancelled");
  if (afterStage)
    afterStage(stage.name);
}

Compiled Session::compile(ModuleOp module, bool isBackward) {
  FuncOp func = *module.getOps<FuncOp>().begin();
  Compiled compiled;
  Program &program = compiled.program;
  program.device = options.device;
  for (const PipelineStage &stage : autogradStages(options))
    run(module, stage);
  if (!isBackward)
    check(describeSymbols(func, program), "trace.func(trace-check-program)");

  OwningOpRef<FuncOp> backward;
  if (RegisterAutogradOp registration = registrationOf(func)) {
    check(requireBackward(registration), "trace.func(trace-check-program)");
    backward = takeBackward(registration);
  }
  for (const PipelineStage &stage : loweringStages(options)) {
    run(module, stage);
    if (func.getOps<KernelOp>().empty())
      break;
  }

  check(buildProgram(func, program), "trace.func(trace-check-program{lowered})");
  if (backward)
    compiled.backward = describeBackward(*backward, registrationOf(func), *program.autograd);
  if (program.kernels.empty())
    return compiled;
  if (options.device == Device::Cpu)
    emitCpuKernels(module, options.cpu, program);
  else
    program.ptx = ptxOf(module);
  return compiled;
}

} // namespace trace
