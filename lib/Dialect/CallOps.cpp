#include "Syntax.h"
#include "Verify.h"

using namespace mlir;

namespace trace {
namespace {

LogicalResult verifyArgument(Operation *op, Attribute argument, unsigned &nextOperand,
                             unsigned depth) {
  if (auto list = dyn_cast<ArrayAttr>(argument)) {
    if (depth > maxListDepth)
      return op->emitOpError() << "has lists that nest more than " << maxListDepth << " deep";
    return success(llvm::all_of(list, [&](Attribute item) {
      return succeeded(verifyArgument(op, item, nextOperand, depth + 1));
    }));
  }
  if (auto operand = dyn_cast<OperandAttr>(argument);
      operand && operand.getIndex() == nextOperand) {
    ++nextOperand;
    return success();
  }
  auto number = dyn_cast<TypedAttr>(argument);
  if (isa<UnitAttr, BoolAttr, StringAttr, SizeAttr>(argument) ||
      (isa<IntegerAttr, FloatAttr>(argument) &&
       (number.getType().isSignlessInteger(64) || number.getType().isF64())))
    return success();
  return op->emitOpError() << "has the argument " << argument
                           << ", which is not the next operand, a list, a number, a size, a "
                              "string or none";
}

LogicalResult verifyArguments(Operation *op, ArrayAttr arguments) {
  unsigned named = 0;
  if (failed(verifyArgument(op, arguments, named, 0)))
    return failure();
  return verifyCount(op, "operands among its arguments", named, op->getNumOperands());
}

LogicalResult verifyStrides(Operation *op, ArrayAttr list, TypeRange types) {
  if (!list)
    return success();
  if (failed(verifyCount(op, "lists of strides", list.size(), types.size())))
    return failure();
  for (auto [strides, type] : llvm::zip(list.getAsRange<SizesAttr>(), types))
    if (failed(verifyCount(op, "strides", strides.getValues().size(), sizesOf(type).size())))
      return failure();
  return success();
}

template <class Op> LogicalResult verifyCall(Op op) {
  return success(succeeded(verifyArguments(op, op.getArgs())) &&
                 succeeded(verifyStrides(op, op.getInputStridesAttr(), op.getOperandTypes())) &&
                 succeeded(verifyStrides(op, op.getOutputStridesAttr(), op.getResultTypes())));
}

} // namespace

LogicalResult AtenOp::verify() { return verifyArguments(*this, getArgs()); }

LogicalResult OpaqueCallOp::verify() {
  if (!llvm::all_of(getArgs(), llvm::IsaPred<OperandAttr>))
    return emitOpError("takes only tensors");
  return verifyCall(*this);
}

LogicalResult LibraryCallOp::verify() {
  const int64_t operands = getNumOperands();
  return success(succeeded(verifyCall(*this)) &&
                 succeeded(verifyIndices(*this, "mutated", getMutated(), operands)) &&
                 succeeded(verifyIndices(*this, "wrt", getWrt(), operands)) &&
                 succeeded(verifyIndices(*this, "pullbacks", getPullbacks(), operands)));
}

void LibraryCallOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getOrdered())
    effects.emplace_back(MemoryEffects::Write::get());
}

} // namespace trace
