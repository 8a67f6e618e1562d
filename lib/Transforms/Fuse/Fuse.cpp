#include "InPlace.h"
#include "Plan.h"
#include "Simplify.h"

#include "trace/Transforms/Backward.h"

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_FUSE
#include "trace/Transforms/Passes.h.inc"

namespace {

LogicalResult prepare(Block &block, const FuseOptions &options) {
  stripAutograd(block);
  for (Operation &op : block) {
    const bool fusable = (isComputed(&op) && !isa<PartialReduceOp>(op)) ||
                         op.hasTrait<ViewLike>() || isSequential(&op) ||
                         isa<ConcatOp, FullLikeOp>(op);
    if (!fusable && !isa<MatmulOp, LibraryCallOp, OpaqueCallOp, AssertOp, SeedOp, StoreOp, NoneOp,
                         RegisterAutogradOp, ReturnOp, YieldOp>(op))
      return op.emitOpError("cannot be fused; the trace must be decomposed, and not yet fused");
  }
  simplifyForFusion(block, options);
  return success();
}

/// Returns the strides of each exit.
FailureOr<SmallVector<Sizes>> fuse(Block &block, ArrayRef<Entry> entries, ArrayRef<Exit> exits,
                                   const FuseOptions &options) {
  const Layouts layouts(block, entries, exits, options);
  for (const Exit &exit : exits) {
    const Value value = exit.use->get();
    for (auto [size, stride] : llvm::zip(sizesOf(value), exit.strides))
      if (exit.kind == Exit::Result && stride == 0 && layouts.hints(size) > 1 &&
          !layouts.isBroadcast(value))
        return emitError(value.getLoc(), "this result has a stride of 0, but is not a broadcast");
  }
  auto strides = llvm::map_to_vector(exits, [&](const Exit &exit) {
    return exit.kind == Exit::Result ? exit.strides : layouts.of(exit.use->get()).strides;
  });
  emitSteps(block, layouts, planSteps(block, layouts));
  return strides;
}

struct FusePass : impl::FuseBase<FusePass> {
  using FuseBase::FuseBase;

  FuseOptions options() const { return {maxWorkers, wideRow, grain, longestWalk}; }

  Sizes stridesOf(BlockArgument argument) {
    return stridesOrContiguous(getOperation().getArgAttr(argument.getArgNumber(), attr::strides),
                               argument.getType());
  }

  LogicalResult fuseForward(RegisterAutogradOp registration) {
    FuncOp func = getOperation();
    const bool isBackward = func->hasAttr(attr::gradients);
    SmallVector<Entry> entries;
    for (auto [index, argument] : llvm::enumerate(func.getArguments()))
      entries.push_back({isTensor(argument.getType()) ? stridesOf(argument) : Sizes(),
                         !func.getArgAttr(index, attr::saved)});

    SmallVector<Exit> exits;
    SmallVector<unsigned> results;
    for (OpOperand &returned : func.getBody().front().getTerminator()->getOpOperands()) {
      const unsigned index = returned.getOperandNumber();
      if (!isTensor(returned.get().getType()))
        continue;
      OpOperand *use = &returned;
      if (registration && returned.get().getDefiningOp() == registration)
        use = &registration->getOpOperand(cast<OpResult>(returned.get()).getResultNumber());
      auto writes = func.getResultAttrOfType<IntegerAttr>(index, attr::writes);
      Exit::Kind kind = writes ? Exit::Loose : Exit::Result;
      if (isBackward && !writes)
        kind = registration ? Exit::Loose : Exit::Gradient;
      const Type type = use->get().getType();
      exits.push_back({kind, use,
                       writes
                           ? Hints(func).denseLike(sizesOf(type), entries[writes.getInt()].strides)
                           : stridesOrContiguous(func.getResultAttr(index, attr::strides), type),
                       writes || func.getResultAttr(index, attr::saved)});
      results.push_back(index);
    }
    if (registration)
      for (OpOperand &saved : registration.getSavedMutable())
        exits.push_back({Exit::Saved, &saved});

    const auto fused = fuse(func.getBody().front(), entries, exits, options());
    if (failed(fused))
      return failure();
    const auto strides = llvm::map_to_vector(*fused, [&](const Sizes &each) -> Attribute {
      return SizesAttr::get(&getContext(), each);
    });
    SmallVector<DictionaryAttr> attributes;
    func.getAllResultAttrs(attributes);
    for (auto [index, actual] : llvm::zip(results, strides)) {
      NamedAttrList list(attributes[index]);
      list.set(attr::strides, actual);
      attributes[index] = list.getDictionary(&getContext());
    }
    func.setAllResultAttrs(attributes);
    storeInPlace(func);
    if (registration)
      registration->setAttr(
          savedStridesAttr,
          ArrayAttr::get(&getContext(), ArrayRef(strides).drop_front(results.size())));
    return success();
  }

  /// Assumes contiguous cotangents. The runtime asks for a backward that fits the ones it gets.
  void fuseBackward(RegisterAutogradOp registration) {
    Block &block = registration.getBwd().front();
    auto saved = registration->getAttrOfType<ArrayAttr>(savedStridesAttr);
    SmallVector<Entry> entries;
    for (auto [index, argument] : llvm::enumerate(block.getArguments())) {
      const bool isCotangent = index >= saved.size();
      entries.push_back(
          {stridesOrContiguous(isCotangent ? nullptr : saved, index, argument.getType()),
           isCotangent});
    }
    const Hints hints(registration);
    SmallVector<Exit> exits;
    for (auto [gradient, input] :
         llvm::zip(block.getTerminator()->getOpOperands(), registration.getInputs()))
      if (isTensor(gradient.get().getType()))
        exits.push_back({Exit::Gradient, &gradient,
                         hints.denseLike(sizesOf(input), stridesOf(cast<BlockArgument>(input)))});
    (void)fuse(block, entries, exits, options()); // only results can fail
  }

  void runOnOperation() override {
    FuncOp func = getOperation();
    RegisterAutogradOp registration = registrationOf(func);
    const bool hasBackward = registration && !registration.getBwd().empty();
    if (hasBackward && (failed(specializeInPlace(registration)) ||
                        failed(prepare(registration.getBwd().front(), options()))))
      return signalPassFailure();
    if (failed(prepare(func.getBody().front(), options())) || failed(fuseForward(registration)))
      return signalPassFailure();
    offerDonors(func.getBody().front(), func->hasAttr(attr::gradients));
    if (hasBackward) {
      fuseBackward(registration);
      offerDonors(registration.getBwd().front(), /*isBackward=*/true);
    }
  }
};

} // namespace
} // namespace trace
