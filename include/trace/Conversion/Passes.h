#pragma once

#include "trace/Dialect/Ops.h"
#include "trace/Program/Program.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace trace {

/// The name of the nested module that holds the lowered kernels.
constexpr llvm::StringLiteral kernelModuleName = "trace_kernels";

/// What the runtime needs to launch a lowered kernel, apart from its code.
Kernel describeKernel(KernelOp op);

/// The width of the vector registers of a CPU with these features.
unsigned vectorBitsFor(llvm::ArrayRef<std::string> features);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "trace/Conversion/Passes.h.inc"

} // namespace trace
