#include "Table.h"

#include "trace/Transforms/Passes.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_DECOMPOSE
#include "trace/Transforms/Passes.h.inc"

const llvm::StringMap<Decomposition> &decompositions() {
  static const DecompositionTable table = [] {
    DecompositionTable table;
    addIndexing(table);
    addLayers(table);
    addRandom(table);
    addPointwise(table);
    addReductions(table);
    addShapes(table);
    addSpecial(table);
    return table;
  }();
  return table.entries;
}

bool isView(AtenOp op) {
  auto entry = decompositions().find(op.getCallee());
  return entry != decompositions().end() && (entry->second.flags & Decomposition::View);
}

FailureOr<SmallVector<Value>> decompose(AtenOp op) {
  auto entry = decompositions().find(op.getCallee());
  if (entry == decompositions().end())
    return op.emitError() << "'" << op.getCallee()
                          << "' has no decomposition; make it a 'trace.library_call'";
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Operation *before = op->getPrevNode();
  SmallVector<Value> values;
  try {
    const AtenCall call(builder, op);
    if ((entry->second.flags & Decomposition::FloatOnly) && !call.element().isFloat())
      throw BadFormula("its result must be floating-point");
    const SmallVector<Expr> results = entry->second.formula(call);
    if (results.size() != op.getNumResults())
      throw BadFormula("it has " + Twine(results.size()) + " results");
    for (auto [index, result] : llvm::enumerate(results)) {
      Expr value = result.cast(call.element(index)).expand(call.sizes(index));
      if (call.isHooked(index) && !isView(op) &&
          llvm::is_contained(op.getOperands(), value.value()))
        value = value.zip<WithEdgeOp>(value); // the hook must not move to the op before this one
      values.push_back((op.getNoGrad() ? value.map<DetachOp>() : value).value());
    }
  } catch (const BadFormula &error) {
    return op.emitError() << "cannot decompose '" << op.getCallee() << "': " << error.what();
  }
  inheritMarks(op, before);
  // Later passes rely on the primitives' invariants, which the call's own types could break.
  for (Operation *built = op->getPrevNode(); built != before; built = built->getPrevNode())
    if (failed(verify(built)))
      return failure();
  return values;
}

namespace {

/// One draw from PyTorch's generator serves a whole block: other keys are far apart from it.
void shareSeeds(Block *block) {
  constexpr uint64_t goldenRatio = 0x9e3779b97f4a7c15;
  const auto seeds = llvm::to_vector(block->getOps<SeedOp>());
  for (size_t index = 1; index < seeds.size(); ++index) {
    SeedOp seed = seeds[index];
    ImplicitLocOpBuilder builder(seed.getLoc(), seed);
    const Expr first(builder, seeds.front()->getResult(0));
    seed.replaceAllUsesWith((first + first.like(Size(int64_t(index * goldenRatio)))).value());
    seed.erase();
  }
}

struct DecomposePass : impl::DecomposeBase<DecomposePass> {
  void runOnOperation() override {
    llvm::SmallPtrSet<Block *, 4> blocksWithStores;
    getOperation().walk([&](StoreOp store) { blocksWithStores.insert(store->getBlock()); });
    PatternRewriter rewriter(&getContext());
    const WalkResult walked = getOperation().walk([&](Operation *op) -> WalkResult {
      if (auto fullLike = dyn_cast<FullLikeOp>(op)) {
        rewriter.setInsertionPoint(op);
        return FullLikeOp::canonicalize(fullLike, rewriter);
      }
      auto call = dyn_cast<AtenOp>(op);
      if (!call)
        return success();
      if (isView(call) && blocksWithStores.contains(op->getBlock()))
        return op->emitError("this view may be stored to; run --trace-functionalize first");
      FailureOr<SmallVector<Value>> values = decompose(call);
      if (succeeded(values))
        rewriter.replaceOp(op, *values);
      return LogicalResult(values);
    });
    if (walked.wasInterrupted())
      return signalPassFailure();
    getOperation().walk(shareSeeds);
    spreadMarks(getOperation());
  }
};

} // namespace
} // namespace trace
