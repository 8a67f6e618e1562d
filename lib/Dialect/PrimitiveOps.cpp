#include "Verify.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace trace {
namespace {

/// Folds an op that changes nothing, and makes one that follows its own kind skip the first.
template <class Op> OpFoldResult foldChain(Op op) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  auto previous = op.getInput().template getDefiningOp<Op>();
  if (!previous)
    return {};
  op.getInputMutable().assign(previous.getInput());
  return op.getResult();
}

/// Checks that `index` has the sizes of `tensor` but along `dim`, where there is something to pick.
LogicalResult verifyIndex(Operation *op, Value tensor, Value index, uint64_t dim) {
  Sizes sizes = sizesOf(tensor);
  const Sizes picked = sizesOf(index);
  if (failed(verifyIndices(op, "dim", int64_t(dim), int64_t(sizes.size()))) ||
      failed(verifyCount(op, "dimensions in the index", picked.size(), sizes.size())))
    return failure();
  if (std::exchange(sizes[dim], picked[dim]) == 0 && product(picked) != 0)
    return op->emitOpError("indexes a dimension of size 0");
  return verifySizes(op, "the index", picked, sizes);
}

} // namespace

LogicalResult FullLikeOp::canonicalize(FullLikeOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<FullOp>(op, op.getType(), op.getValue());
  return success();
}

LogicalResult IotaOp::verify() {
  return verifyCount(*this, "steps", getSteps().size(), getType().getRank());
}

LogicalResult CastOp::verify() {
  return verifySizes(*this, "the result", sizesOf(getType()), sizesOf(getInput()));
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto previous = getInput().getDefiningOp<CastOp>();
  const bool undoesWidening = previous && previous.getInput().getType() == getType() &&
                              isHalf(elementOf(getType())) && elementOf(getInput()).isF32();
  return undoesWidening ? previous.getInput() : OpFoldResult();
}

LogicalResult BroadcastOp::verify() {
  return verifyBroadcast(*this, sizesOf(getInput()), sizesOf(getType()));
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldChain(*this); }

LogicalResult ReshapeOp::verify() {
  const Size from = product(sizesOf(getInput())), to = product(sizesOf(getType()));
  // Counts that agree for the hints, as when a division is exact, are compared when the trace runs.
  auto func = (*this)->getParentOfType<FuncOp>();
  if (from != to && !(func && func->hasAttr(attr::hints) && Hints(func)(from - to) == 0))
    return emitOpError() << "cannot turn " << from.str() << " elements into " << to.str();
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) { return foldChain(*this); }

LogicalResult PermuteOp::verify() {
  const Sizes sizes = sizesOf(getInput());
  if (getDims().size() != sizes.size() || !isPermutationVector(getDims()))
    return emitOpError() << "expects a permutation of " << sizes.size() << " dimensions, but got ["
                         << getDims() << "]";
  Sizes permuted;
  for (int64_t dim : getDims())
    permuted.push_back(sizes[dim]);
  return verifySizes(*this, "the result", sizesOf(getType()), permuted);
}

OpFoldResult PermuteOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getDims()))
    return getInput();
  auto previous = getInput().getDefiningOp<PermuteOp>();
  if (!previous)
    return {};
  setDims(applyPermutation(previous.getDims(), getDims()));
  getInputMutable().assign(previous.getInput());
  return getResult();
}

LogicalResult SliceOp::verify() {
  Sizes sizes = sizesOf(getInput());
  const Sizes result = sizesOf(getType());
  if (failed(verifyIndices(*this, "dim", int64_t(getDim()), int64_t(sizes.size()))) ||
      failed(verifyCount(*this, "result dimensions", result.size(), sizes.size())))
    return failure();
  const Size whole = std::exchange(sizes[getDim()], result[getDim()]);
  const int64_t steps = std::max<int64_t>(result[getDim()].asConstant().value_or(1), 1) - 1;
  if (llvm::SaturatingMultiply<uint64_t>(steps, getStep()) > INT64_MAX / 2)
    return emitOpError() << "has the step " << getStep() << ", which leaves any tensor";
  const Size last = getStart() + (result[getDim()] - 1) * int64_t(getStep());
  // What depends on the symbols is checked when the program runs.
  if (getStart().asConstant().value_or(0) < 0 ||
      (result[getDim()] != 0 && (whole - last).asConstant().value_or(1) < 1))
    return emitOpError() << "reads elements " << getStart().str() << " to " << last.str() << " of "
                         << whole.str();
  return verifySizes(*this, "the result", result, sizes);
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  const bool isWhole = getStep() == 1 && getInput().getType() == getType() && getStart() == 0;
  return isWhole ? getInput() : OpFoldResult();
}

LogicalResult ConcatOp::verify() {
  const Sizes result = sizesOf(getType());
  if (failed(verifyIndices(*this, "dim", int64_t(getDim()), int64_t(result.size()))))
    return failure();
  Sizes joined = result;
  joined[getDim()] = 0;
  for (Value piece : getPieces()) {
    Sizes sizes = sizesOf(piece), expected = result;
    if (sizes.size() == result.size())
      expected[getDim()] = sizes[getDim()];
    if (failed(verifySizes(*this, "a piece", sizes, expected)))
      return failure();
    joined[getDim()] += sizes[getDim()];
  }
  return verifySizes(*this, "the result", result, joined);
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  return getPieces().size() == 1 ? getPieces().front() : OpFoldResult();
}

LogicalResult GatherOp::verify() {
  if (failed(verifyIndex(*this, getSource(), getIndex(), getDim())))
    return failure();
  return verifySizes(*this, "the result", sizesOf(getType()), sizesOf(getIndex()));
}

LogicalResult ScatterOp::verify() {
  if (failed(verifyIndex(*this, getBase(), getIndex(), getDim())))
    return failure();
  return verifySizes(*this, "the values", sizesOf(getValues()), sizesOf(getIndex()));
}

LogicalResult ScanOp::verify() {
  return verifyIndices(*this, "dim", int64_t(getDim()), getType().getRank());
}

LogicalResult ReduceOp::verify() {
  return verifyBroadcast(*this, sizesOf(getType()), sizesOf(getInput()));
}

OpFoldResult ReduceOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : OpFoldResult();
}

LogicalResult MatmulOp::verify() {
  Sizes lhs = sizesOf(getLhs());
  const Sizes rhs = sizesOf(getRhs());
  const size_t rank = lhs.size();
  if (rank != rhs.size() || (rank != 2 && rank != 3) || lhs.back() != rhs[rank - 2] ||
      (rank == 3 && lhs.front() != rhs.front()))
    return emitOpError() << "cannot multiply " << str(lhs) << " by " << str(rhs);
  lhs.back() = rhs.back();
  if (getAddend() && failed(verifySizes(*this, "the addend", sizesOf(getAddend()), lhs)))
    return failure();
  return verifySizes(*this, "the result", sizesOf(getType()), lhs);
}

} // namespace trace
