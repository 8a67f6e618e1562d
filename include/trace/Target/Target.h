// From lowered kernels to code that can run.
#pragma once

#include "trace/Program/Program.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace trace {

/// What decides the code for an LLVM CPU, or for the host if `cpu` is empty.
struct CpuModel {
  /// Throws `CompileError` for an unknown name.
  explicit CpuModel(llvm::StringRef cpu);

  std::string tuning;
  std::vector<std::string> features;
};

/// Moves the module's LLVM kernels into the program, as machine code. Throws `CompileError`.
void emitCpuKernels(mlir::ModuleOp module, llvm::StringRef cpu, Program &program);

/// What `--trace-emit-ptx` left in the module.
llvm::StringRef ptxOf(mlir::ModuleOp module);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "trace/Target/Passes.h.inc"

} // namespace trace
