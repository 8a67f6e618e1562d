#include "trace/Compiler/Pipelines.h"
#include "CheckProgram.h"

#include "trace/Conversion/Passes.h"
#include "trace/Extension/Extension.h"
#include "trace/Target/Target.h"
#include "trace/Transforms/Passes.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace trace {
namespace {

std::string onTraces(const Twine &passes) { return ("trace.func(" + passes + ")").str(); }

void registerPipeline(StringRef name, StringRef summary, Device device) {
  const PassPipelineRegistration<> registration(name, summary, [device](OpPassManager &manager) {
    const CompileOptions options{.device = device};
    for (auto stages : {autogradStages, loweringStages})
      for (const PipelineStage &stage : stages(options))
        (void)parsePassPipeline(stage.passes, manager);
  });
}

} // namespace

std::vector<PipelineStage> stagesBeforePasses() {
  return {{"functionalize", onTraces("trace-functionalize")},
          {"decompose", onTraces("trace-decompose,canonicalize,cse")}};
}

std::vector<PipelineStage> autogradStages(const CompileOptions &options) {
  // The backward goes first, or each change in it would have all the saved values pruned again.
  const std::string cleanUp = "trace.register_autograd(canonicalize),canonicalize,cse";
  std::vector<PipelineStage> stages = stagesBeforePasses();
  // A user's passes see the loss as it was written.
  if (options.passes.empty())
    stages.back().passes = onTraces("trace-chunk-loss{least-rows=" +
                                    Twine(options.device == Device::Cpu ? 256 : 4096) + "}") +
                           "," + stages.back().passes;
  else
    stages.push_back({"passes", onTraces(options.passes)});
  stages.push_back(
      {"differentiate", onTraces("trace-differentiate,trace-lower-extensions," + cleanUp)});
  stages.push_back({"partition", onTraces("trace-partition," + cleanUp)});
  return stages;
}

std::vector<PipelineStage> loweringStages(const CompileOptions &options) {
  const bool onCpu = options.device == Device::Cpu;
  const std::string workers =
      onCpu ? llvm::formatv("max-workers={0}", std::max(8U, 2 * options.threads)).str()
            : llvm::formatv("max-workers={0} wide-row=1536 grain=2048 longest-walk=1024",
                            4 * options.multiprocessors)
                  .str();
  std::vector<PipelineStage> stages = {
      {"fuse",
       onTraces(Twine(onCpu ? "" : "trace-split-reductions,") + "trace-fuse{" + workers + "}")},
      {"linalg", onTraces("trace-convert-to-linalg")}};
  if (onCpu) {
    stages.push_back({"vector", "trace-convert-to-vector{vector-bits=" +
                                    std::to_string(vectorBitsFor(CpuModel(options.cpu).features)) +
                                    "}"});
    stages.push_back({"llvm", "trace-convert-to-llvm"});
  } else {
    stages.push_back({"gpu", "trace-convert-to-gpu{multiprocessors=" +
                                 std::to_string(options.multiprocessors) + "}"});
    stages.push_back(
        {"nvvm", "gpu.module(convert-scf-to-cf,convert-gpu-to-nvvm,reconcile-unrealized-casts)"});
    stages.push_back({"ptx", "trace-emit-ptx"});
  }
  return stages;
}

void registerPasses() {
  [[maybe_unused]] static const bool once = [] {
    registerTransformsPasses();
    registerConversionPasses();
    registerTargetPasses();
    registerExtensionPasses();
    registerPass(createCheckProgram);
    registerCanonicalizer();
    registerCSE();
    registerPass([] { return createSCFToControlFlowPass(); });
    registerPass([] { return createConvertGpuOpsToNVVMOps(); });
    registerPass([] { return createReconcileUnrealizedCastsPass(); });
    registerPipeline("trace-to-llvm", "Compile traces, in both directions, to the LLVM dialect",
                     Device::Cpu);
    registerPipeline("trace-to-ptx", "Compile traces, in both directions, to PTX", Device::Cuda);
    return true;
  }();
}

} // namespace trace
