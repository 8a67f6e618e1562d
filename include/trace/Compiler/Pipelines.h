#pragma once

#include "trace/Compiler/Compiler.h"

#include "mlir/Pass/PassManager.h"

namespace trace {

/// Adds the dialects and interfaces that Trace reads and produces.
void registerDialects(mlir::DialectRegistry &registry);
/// Registers Trace's passes and pipelines by name, and the upstream passes that they use.
void registerPasses();

struct PipelineStage {
  llvm::StringRef name;
  /// Passes on a module, in MLIR's textual form.
  std::string passes;
};
/// From an imported trace to primitives, where `CompileOptions::passes` take over.
std::vector<PipelineStage> stagesBeforePasses();
/// From an imported trace to one that is differentiated and partitioned.
std::vector<PipelineStage> autogradStages(const CompileOptions &options);
/// From there to LLVM IR or PTX.
std::vector<PipelineStage> loweringStages(const CompileOptions &options);

} // namespace trace
