#include "Verify.h"

using namespace mlir;

namespace trace {
namespace {

/// Checks that a backward region yields a gradient, or none, for each of `inputs`.
LogicalResult verifyGradients(Operation *op, Region &region, TypeRange inputs) {
  Operation *yield = &region.front().back();
  if (yield->getNumOperands() != inputs.size())
    return op->emitOpError() << "expects 'bwd' to yield " << inputs.size()
                             << " gradients, one for each input, but it yields "
                             << yield->getNumOperands();
  for (auto [index, gradient, input] : llvm::enumerate(yield->getOperandTypes(), inputs)) {
    if (gradient == input || isa<NoneType>(gradient))
      continue;
    InFlightDiagnostic error = op->emitOpError()
                               << "expects gradient " << index << " to be none or " << input
                               << ", but got " << gradient;
    error.attachNote(yield->getLoc()) << "yielded here";
    return error;
  }
  return success();
}

LogicalResult verifyReaches(RegisterAutogradOp op, int64_t sources, int64_t targets) {
  int64_t known = targets;
  if (op.getBundles())
    for (auto bundle : op.getBundlesAttr().getAsRange<DenseI64ArrayAttr>())
      if (failed(verifyIndices(op, "bundles", bundle, known++)))
        return failure();
  if (auto matrix = dyn_cast_if_present<DenseElementsAttr>(op.getReachesAttr())) {
    auto expected = RankedTensorType::get({sources, targets}, IntegerType::get(op.getContext(), 1));
    if (matrix.getType() != expected)
      return op.emitOpError() << "expects 'reaches' to be a " << expected << ", but got "
                              << matrix.getType();
  } else if (auto lists = cast_if_present<ArrayAttr>(op.getReachesAttr())) {
    for (auto [source, list] : llvm::enumerate(lists.getAsRange<DenseI64ArrayAttr>()))
      if (failed(verifyIndices(op, "reaches", list, source < op.getNumResults() ? targets : known)))
        return failure();
    return verifyCount(op, "lists in 'reaches'", lists.size(), sources);
  }
  return success();
}

} // namespace

bool hasVisibleEffect(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        const bool structural = isa<ApplyOp, HookOp, JunctionOp, RegisterAutogradOp>(inner);
        return structural || isMemoryEffectFree(inner) ? WalkResult::advance()
                                                       : WalkResult::interrupt();
      })
      .wasInterrupted();
}

OperandRange ApplyOp::getSaved() {
  return getFwd().front().back().getOperands().drop_front(getNumResults());
}

LogicalResult ApplyOp::verifyRegions() {
  if (failed(verifyYields(*this)) ||
      failed(verifyTypes(*this, "the arguments of 'fwd'", getFwd().getArgumentTypes(),
                         getInputs().getTypes())))
    return failure();
  const TypeRange yielded = getFwd().front().back().getOperandTypes();
  if (failed(verifyTypes(*this, "the results that 'fwd' yields",
                         yielded.take_front(getNumResults()), getResultTypes())))
    return failure();
  SmallVector<Type> expected(getSaved().getTypes());
  if (!llvm::all_of(expected, isTensor))
    return emitOpError("cannot save none");
  llvm::append_range(expected, getResultTypes());
  if (failed(verifyTypes(*this, "the saved values and cotangents of 'bwd'",
                         getBwd().getArgumentTypes(), expected)) ||
      failed(verifyIndices(*this, "non_differentiable", getNonDifferentiable(), getNumResults())))
    return failure();
  return verifyGradients(*this, getBwd(), getInputs().getTypes());
}

LogicalResult ApplyOp::canonicalize(ApplyOp op, PatternRewriter &rewriter) {
  if (!op.use_empty() ||
      llvm::any_of(op.getFwd().front(), [](Operation &inner) { return hasVisibleEffect(&inner); }))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

LogicalResult HookOp::verifyRegions() {
  if (getChained() && !getInput().getDefiningOp<HookOp>())
    return emitOpError("is chained, so its operand must come from another hook");
  if (getBwd().empty())
    return success();
  if (failed(verifyYields(*this)) ||
      failed(verifyTypes(*this, "the gradient and captures of 'bwd'", getBwd().getArgumentTypes(),
                         getOperandTypes())))
    return failure();
  return verifyTypes(*this, "what 'bwd' yields", getBwd().front().back().getOperandTypes(),
                     getResult().getType());
}

RegisterAutogradOp registrationOf(FuncOp func) {
  auto registrations = func.getOps<RegisterAutogradOp>();
  return registrations.empty() ? RegisterAutogradOp() : *registrations.begin();
}

std::vector<unsigned> targetsOf(RegisterAutogradOp registration, unsigned source) {
  if (auto lists = dyn_cast_if_present<ArrayAttr>(registration.getReachesAttr())) {
    const ArrayRef<int64_t> listed = cast<DenseI64ArrayAttr>(lists[source]);
    return {listed.begin(), listed.end()};
  }
  std::vector<unsigned> targets;
  const unsigned inputs = registration.getInputs().size();
  const unsigned columns = inputs + registration.getNumResults();
  auto matrix = cast_if_present<DenseElementsAttr>(registration.getReachesAttr());
  for (unsigned target = 0; target < columns; ++target)
    if (matrix ? matrix.getValues<bool>()[size_t(source) * columns + target] : target < inputs)
      targets.push_back(target);
  return targets;
}

LogicalResult RegisterAutogradOp::verifyRegions() {
  for (auto [index, input] : llvm::enumerate(getInputs()))
    if (!isa<BlockArgument>(input))
      return emitOpError() << "expects input " << index << " to be an argument of the trace";
  for (auto [index, result] : llvm::enumerate(getResults()))
    if (!result.hasOneUse() || !isa<ReturnOp>(*result.user_begin()))
      return emitOpError() << "expects result " << index << " to be returned once, and not used";
  if (getBwd().empty())
    return success();

  SmallVector<Type> expected(getSaved().getTypes());
  llvm::append_range(expected, getResultTypes());
  const TypeRange arguments = getBwd().getArgumentTypes();
  if (failed(verifyYields(*this)) ||
      failed(verifyTypes(*this, "the saved values and cotangents of 'bwd'",
                         arguments.take_front(expected.size()), expected)))
    return failure();
  if (!llvm::all_of(arguments, isTensor))
    return emitOpError("expects every cotangent to be a trace tensor");

  const int64_t sources = int64_t(arguments.size() - getSaved().size());
  const int64_t targets = int64_t(getInputs().size()) + getNumResults();
  if (failed(verifyReaches(*this, sources, targets)))
    return failure();
  const ArrayRef<int64_t> none;
  for (Operation &op : getBwd().front()) {
    LogicalResult valid = success();
    if (auto junction = dyn_cast<JunctionOp>(op))
      valid = verifyIndices(&op, "output", int64_t(junction.getOutput()), getNumResults());
    else if (auto reentry = dyn_cast<ReentryOp>(op))
      valid = verifyIndices(&op, "source", int64_t(reentry.getSource()), sources);
    else if (auto gate = dyn_cast<GateOp>(op))
      valid =
          success(succeeded(verifyIndices(&op, "feeds", gate.getFeeds().value_or(none), targets)) &&
                  succeeded(verifyIndices(&op, "reached_from", gate.getReachedFrom().value_or(none),
                                          sources)));
    if (failed(valid))
      return failure();
  }
  return verifyGradients(*this, getBwd(), getInputs().getTypes());
}

/// Drops the saved values that the backward does not read, or is given twice.
LogicalResult RegisterAutogradOp::canonicalize(RegisterAutogradOp op, PatternRewriter &rewriter) {
  if (op.getBwd().empty())
    return failure();
  Block &block = op.getBwd().front();
  llvm::BitVector dropped(block.getNumArguments());
  llvm::MapVector<Value, Value> kept;
  for (auto [value, argument] : llvm::zip(op.getSaved(), block.getArguments())) {
    if (!argument.use_empty()) {
      auto [first, isNew] = kept.try_emplace(value, argument);
      if (isNew)
        continue;
      rewriter.replaceAllUsesWith(argument, first->second);
    }
    dropped.set(argument.getArgNumber());
  }
  if (dropped.none())
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    block.eraseArguments(dropped);
    op.getSavedMutable().assign(llvm::to_vector(llvm::make_first_range(kept)));
  });
  return success();
}

OpFoldResult AccumulateOp::fold(FoldAdaptor) {
  return getTerms().size() == 1 ? getTerms().front() : OpFoldResult();
}

OpFoldResult GateOp::fold(FoldAdaptor) {
  const bool gatesItself = getCotangents().size() == 1 && getCotangents().front() == getValue();
  return gatesItself && !getFeeds() && !getReachedFrom() ? getValue() : OpFoldResult();
}

} // namespace trace
