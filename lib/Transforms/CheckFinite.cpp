#include "trace/Dialect/Expr.h"
#include "trace/Transforms/Backward.h"
#include "trace/Transforms/Passes.h"

#include "mlir/IR/Iterators.h"

#include <cmath>

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_CHECKFINITE
#include "trace/Transforms/Passes.h.inc"

namespace {

bool canMakeNonFinite(Operation *op) {
  if (isa<FullOp, CopyOp, SelectOp, NegOp, AbsOp, ReluOp, MaximumOp, MinimumOp>(op))
    return false;
  return op->hasTrait<Pointwise>() ||
         isa<ReduceOp, ScanOp, ScatterOp, MatmulOp, LibraryCallOp, OpaqueCallOp>(op);
}

Expr anyOf(const Expr &flags) {
  return flags.reduce(ReduceKind::Max, Sizes(flags.rank(), 1)).reshape({});
}

/// Whether only empty tensors come of `value`, as of the maximum in a softmax of nothing.
bool reachesNoElement(Value value, const llvm::DenseSet<Value> &known) {
  return product(sizesOf(value)) == 0 || llvm::all_of(value.getUsers(), [&](Operation *user) {
           return user->getNumResults() == 1 && known.contains(user->getResult(0));
         });
}

/// The operand of a select that is all that comes of `value`, if there is one.
OpOperand *onlyBranchOf(Value value) {
  while (value.hasOneUse() && value.user_begin()->hasTrait<Pointwise>()) {
    OpOperand &use = *value.use_begin();
    if (isa<SelectOp>(use.getOwner()) && use.getOperandNumber() > 0)
      return &use;
    value = use.getOwner()->getResult(0);
  }
  return nullptr;
}

/// Raises if `result` has a NaN or an infinity that its op did not get from an operand. One in a
/// `branch` that is not chosen does no harm, and formulas such as that of `elu` make those.
void check(OpResult result, OpOperand *branch, StringRef direction) {
  Operation *op = result.getOwner();
  ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
  builder.setInsertionPointAfter(branch ? branch->getOwner() : op);
  // A pointwise op is judged element by element, as a mask's infinities are often there on purpose.
  auto judged = [&](const Expr &flags) { return op->hasTrait<Pointwise>() ? flags : anyOf(flags); };
  auto isNan = [](const Expr &x) { return x.compare(Predicate::Ne, x); };
  auto isInfinite = [](const Expr &x) { return x.map<AbsOp>() == INFINITY; };
  const Expr y = Expr(builder, result).map<DetachOp>();
  Expr newNan = judged(isNan(y)), newInfinity = judged(isInfinite(y));
  for (Value operand : op->getOperands()) {
    if (!elementOf(operand).isFloat())
      continue;
    const Expr x = Expr(builder, operand).map<DetachOp>();
    newNan = newNan & (judged(isNan(x)) == 0);
    newInfinity = newInfinity & (judged(isInfinite(x)) == 0);
  }
  Expr isNew = newNan | newInfinity;
  if (branch) {
    const Expr condition(builder, branch->getOwner()->getOperand(0));
    isNew = isNew & (branch->getOperandNumber() == 1 ? condition : condition == 0);
  }
  auto callee = op->getAttrOfType<StringAttr>("callee");
  (isNew == 0)
      .require(("'" + (callee ? callee.getValue() : op->getName().stripDialect()) +
                "' made a NaN or an infinity in the " + direction)
                   .str());
}

struct CheckFinitePass : impl::CheckFiniteBase<CheckFinitePass> {
  void runOnOperation() override {
    FuncOp func = getOperation();
    if (func->hasAttr(attr::checked))
      return;
    if (failed(differentiate(func)))
      return signalPassFailure();
    func->setAttr(attr::checked, UnitAttr::get(&getContext()));
    SmallVector<std::pair<OpResult, OpOperand *>> results;
    llvm::DenseSet<Value> harmless;
    func.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      for (OpResult result : op->getResults()) {
        if (!isTensor(result.getType()) || isa<KernelOp>(op->getParentOp()))
          continue;
        if (!result.use_empty() && reachesNoElement(result, harmless))
          harmless.insert(result);
        else if (canMakeNonFinite(op) && elementOf(result).isFloat())
          results.emplace_back(result, op->hasTrait<Pointwise>() ? onlyBranchOf(result) : nullptr);
      }
    });
    for (auto [result, branch] : results)
      check(result, branch,
            result.getOwner()->getParentOfType<RegisterAutogradOp>() ? "backward" : "forward");
  }
};

} // namespace
} // namespace trace
