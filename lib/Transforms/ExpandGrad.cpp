#include "ReverseSweep.h"

using namespace mlir;

namespace trace {
namespace {

/// A backward among the forward's own ops. Every cotangent in it is known to be present.
class GradExpander : public ReverseSweep {
public:
  GradExpander(const Activity &activity, GradOp op) : ReverseSweep(activity, op.getLoc()), op(op) {}

  LogicalResult run() {
    builder.setInsertionPointAfter(op);
    Operation *end = op->getNextNode();
    for (auto [output, cotangent] : llvm::zip(op.getOutputs(), op.getCotangents())) {
      sums[output].add(cotangent);
      markReached(output, 0);
    }
    if (failed(sweepFrom(op)))
      return failure();
    builder.setLoc(op.getLoc());
    for (auto [input, result] : llvm::zip(op.getInputs(), op.getResults())) {
      Value gradient = totals.contains(input) ? gradientOf(input) : total(input);
      result.replaceAllUsesWith(gradient ? gradient
                                         : Expr::full(builder, input.getType(), 0).value());
    }
    IRRewriter rewriter(op.getContext());
    for (Operation &built :
         llvm::make_early_inc_range(llvm::make_range(op->getIterator(), end->getIterator()))) {
      if (!isa<AccumulateOp, GateOp>(built))
        continue;
      builder.setInsertionPoint(&built);
      Value value = built.getOperand(0);
      for (Value term : isa<GateOp>(built) ? ValueRange() : built.getOperands().drop_front())
        value = AddOp::create(builder, built.getLoc(), value, term);
      rewriter.replaceOp(&built, value);
    }
    op.erase();
    return success();
  }

private:
  Value gradientOf(Value input) {
    AccumulateOp sum = totals.lookup(input);
    return hooked.lookup_or(input, sum ? sum.getResult() : Value());
  }

  /// A hook that is the value's only use is the tensor that eager would have saved.
  Expr forward(Value value) override {
    auto hook = value.hasOneUse() ? dyn_cast<HookOp>(*value.user_begin()) : HookOp();
    const bool isSaved = hook && hook.getInput() == value && hook->isBeforeInBlock(op);
    return {builder, isSaved ? hook.getResult() : value};
  }
  DenseI64ArrayAttr feedsOf(Value) override { return {}; }
  Value callersTensor(Value inside) override {
    if (isa<BlockArgument>(inside))
      throw BadFormula("a backward that overwrites an argument cannot run inside the trace");
    return {};
  }

  GradOp op;
};

} // namespace

LogicalResult expandGrad(GradOp op) {
  const Activity activity(*op->getBlock(), op.getInputs());
  return GradExpander(activity, op).run();
}

} // namespace trace
