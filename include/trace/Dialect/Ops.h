#pragma once

#include "trace/Dialect/Types.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace trace {

// LLVM's hashing looks these names up.
inline llvm::hash_code hash_value(const Size &size) { return llvm::hash_value(size.hash()); }
inline llvm::hash_code hash_value(const Sizes &sizes) { return llvm::hash_combine_range(sizes); }

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): MLIR constructs traits.
/// Each result element depends only on the operands' elements at the same position.
template <class Op> struct Pointwise : mlir::OpTrait::TraitBase<Op, Pointwise> {};
/// The result rearranges the elements of the one operand.
template <class Op> struct ViewLike : mlir::OpTrait::TraitBase<Op, ViewLike> {};
// NOLINTEND(bugprone-crtp-constructor-accessibility)

struct AutogradResource : mlir::SideEffects::Resource::Base<AutogradResource> {
  llvm::StringRef getName() final { return "autograd"; }
};

/// The attributes of `trace.func`, which its description explains.
namespace attr {
constexpr llvm::StringLiteral requiresGrad = "trace.requires_grad", strides = "trace.strides",
                              size = "trace.size", saved = "trace.saved", live = "trace.live",
                              unversioned = "trace.unversioned", writes = "trace.writes",
                              hints = "trace.hints", gradients = "trace.gradients",
                              derived = "trace.derived";
/// Marks on ops, which `--trace-partition` and `--trace-autocast` explain.
constexpr llvm::StringLiteral recompute = "trace.recompute", keepPrecision = "trace.keep_precision";
/// Marks a trace that `--trace-check-finite` has been through.
constexpr llvm::StringLiteral checked = "trace.checked";
} // namespace attr

} // namespace trace

#include "trace/Dialect/Dialect.h.inc"
#include "trace/Dialect/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "trace/Dialect/Attributes.h.inc"
#define GET_OP_CLASSES
#include "trace/Dialect/Ops.h.inc"

namespace trace {

/// The strides that a `trace.strides` attribute, which may be null, gives a tensor of this type.
Sizes stridesOrContiguous(mlir::Attribute strides, mlir::Type type);
/// The same for one entry of a call's optional list of strides.
Sizes stridesOrContiguous(mlir::ArrayAttr list, unsigned index, mlir::Type type);

/// The trace's registration, or null.
RegisterAutogradOp registrationOf(FuncOp func);
/// The targets that a registration's cotangent number `source` reaches directly. For an
/// intermediate's, some may be bundles.
std::vector<unsigned> targetsOf(RegisterAutogradOp registration, unsigned source);

/// Whether the op, or one inside it, does something that a user could observe.
bool hasVisibleEffect(mlir::Operation *op);

/// Estimates sizes from the `trace.hints` of the trace that holds `op`.
class Hints {
public:
  explicit Hints(mlir::Operation *op);
  int64_t operator()(const Size &size) const;
  std::vector<int64_t> operator()(const Sizes &sizes) const;
  /// Gapless strides in the order of the given ones.
  Sizes denseLike(const Sizes &sizes, const Sizes &strides) const {
    return denseStrides(sizes, memoryOrder((*this)(sizes), (*this)(strides)));
  }
  int64_t elements(mlir::Value value) const { return (*this)(product(sizesOf(value))); }

private:
  llvm::ArrayRef<int64_t> values;
};

} // namespace trace
