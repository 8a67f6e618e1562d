#include "Link.h"

#include "trace/Conversion/Passes.h"
#include "trace/Program/CpuCode.h"
#include "trace/Target/Target.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/Threading.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <future>

namespace trace {
namespace {

using namespace llvm;

std::unique_ptr<TargetMachine> createMachine(StringRef cpu, ArrayRef<std::string> features = {}) {
  static const Triple triple("x86_64-pc-linux-gnu");
  static const Target *const target = [] {
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
    std::string unused;
    return TargetRegistry::lookupTarget(triple, unused);
  }();
  return std::unique_ptr<TargetMachine>(
      target->createTargetMachine(triple, cpu, features.empty() ? "" : "+" + join(features, ",+"),
                                  TargetOptions(), Reloc::PIC_, CodeModel::Small));
}

/// The kernels are already vectorized, so a short clean-up does as well as -O3 in a tenth of the
/// time.
void optimize(Module &module, TargetMachine &machine) {
  PassBuilder builder(&machine);
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  check(builder.parsePassPipeline(passes, "function(early-cse,instcombine<no-verify-fixpoint>,"
                                          "simplifycfg,loop-mssa(loop-rotate,licm),early-cse)"));
  passes.run(module, modules);
}

/// Some of the kernels, in an LLVM context of their own so that any thread can compile them.
struct Batch {
  explicit Batch(mlir::ModuleOp kernels) {
    context.setDiscardValueNames(true);
    code = mlir::translateModuleToLLVMIR(kernels, context, "kernels", /*disableVerification=*/true);
    if (!code)
      throw CompileError("cannot translate the kernels to LLVM IR");
  }

  SmallString<0> compile(const CpuModel &model) const {
    // The baseline and a list, so that the code needs exactly what the program says that it does.
    const std::unique_ptr<TargetMachine> machine = createMachine("x86-64", model.features);
    code->setDataLayout(machine->createDataLayout());
    code->setTargetTriple(machine->getTargetTriple());
    for (Function &function : *code) {
      function.setDoesNotThrow();
      function.addFnAttr("tune-cpu", model.tuning);
    }
    optimize(*code, *machine);
    SmallString<0> object;
    raw_svector_ostream stream(object);
    legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::ObjectFile);
    passes.run(*code);
    return object;
  }

  LLVMContext context;
  std::unique_ptr<Module> code;
};

/// Moves the kernels into at most `count` modules of about equal size, and copies what they share.
std::vector<mlir::OwningOpRef<mlir::ModuleOp>> split(mlir::ModuleOp kernels, size_t count) {
  std::vector<std::pair<size_t, mlir::Operation *>> functions;
  std::vector<mlir::Operation *> shared;
  for (mlir::Operation &op : kernels) {
    auto function = dyn_cast<mlir::LLVM::LLVMFuncOp>(op);
    if (!function || function.isExternal() || !function.isPublic()) {
      shared.push_back(&op);
      continue;
    }
    size_t &size = functions.emplace_back(0, &op).first;
    for (mlir::Block &block : function.getBody())
      size += block.getOperations().size();
  }
  std::ranges::stable_sort(functions, std::greater<>(), [](auto &entry) { return entry.first; });

  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> modules;
  while (modules.size() < std::min(count, functions.size())) {
    mlir::ModuleOp module = *modules.emplace_back(mlir::ModuleOp::create(kernels.getLoc()));
    for (mlir::Operation *op : shared)
      module.push_back(op->clone());
  }
  std::vector<size_t> loads(modules.size());
  for (auto [size, function] : functions) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += size;
    function->remove();
    modules[lightest - loads.begin()]->push_back(function);
  }
  return modules;
}

} // namespace

CpuModel::CpuModel(StringRef cpu) : tuning(cpu) {
  static const std::string host = sys::getHostCPUName().str();
  if (cpu.empty()) {
    tuning = host;
    features = hostFeatures();
    return;
  }
  if (!createMachine("x86-64")->getMCSubtargetInfo()->isCPUStringValid(cpu)) {
    SmallVector<StringRef> known;
    X86::fillValidCPUArchList(known, /*Only64Bit=*/true);
    throw CompileError(
        ("'" + cpu + "' is not a CPU that LLVM knows; it knows " + join(known, ", ")).str());
  }
  const std::unique_ptr<TargetMachine> machine = createMachine(cpu);
  for (const CpuFeature &feature : cpuFeatures())
    if (machine->getMCSubtargetInfo()->checkFeatures("+" + feature.name))
      features.push_back(feature.name);
}

void emitCpuKernels(mlir::ModuleOp module, StringRef cpu, Program &program) {
  const CpuModel model(cpu);
  program.cpuCode.features = model.features;
  const auto modules = split(module.lookupSymbol<mlir::ModuleOp>(kernelModuleName),
                             hardware_concurrency().compute_thread_count());
  // No thread outlives the call, so a process can fork after it. This one takes the last batch.
  std::vector<std::future<SmallString<0>>> objects;
  objects.reserve(modules.size());
  for (const mlir::OwningOpRef<mlir::ModuleOp> &kernels : modules)
    objects.push_back(
        std::async(&kernels == &modules.back() ? std::launch::deferred : std::launch::async,
                   &Batch::compile, std::make_unique<Batch>(*kernels), model));
  for (std::future<SmallString<0>> &object : reverse(objects))
    link({object.get(), "kernels"}, program);
}

} // namespace trace
