#include "trace/Transforms/Backward.h"
#include "trace/Transforms/Decompose.h"
#include "trace/Transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_FUNCTIONALIZE
#include "trace/Transforms/Passes.h.inc"

namespace {

/// What an SSA value names before the pass: a mutable tensor, perhaps a view of another.
struct Tensor {
  Tensor *root = this, *parent = nullptr;
  /// The primitive that derives it from its parent, or null for a plain alias.
  Operation *view = nullptr;
  Value current;
  /// The same after a store, for older views of it. Eager then makes their history straight from
  /// the base, so a hook on this one must not see their gradients.
  Value forViews;
  /// The history that a detached alias got by being written with grad.
  Value history;
  /// How many stores to the root `current` reflects.
  unsigned version = 0;
  bool writtenWithGrad = false;

  /// Whether eager's views of it refer to it, rather than to its parent.
  bool isBase() const { return !parent || (view ? isa<DetachOp>(view) : parent->isBase()); }
};

/// A saved value has the history of an input, of a result or of neither, by which one it is. So no
/// fold or CSE may make it another.
void keepSavedApart(ApplyOp apply) {
  Operation *yield = apply.getFwd().front().getTerminator();
  OpBuilder builder(yield);
  for (const Value saved : apply.getSaved())
    if (!isa<BlockArgument>(saved) && !saved.getDefiningOp<HookOp>() && elementOf(saved).isFloat())
      yield->replaceUsesOfWith(saved, HookOp::create(builder, saved.getLoc(), saved, ValueRange()));
}

class Functionalizer {
public:
  explicit Functionalizer(Block &block)
      : block(block), builder(block.getParentOp()->getLoc(), block.getParentOp()->getContext()) {}

  LogicalResult run() {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      builder.setLoc(op.getLoc());
      builder.setInsertionPoint(&op);
      try {
        if (failed(visit(&op)))
          return failure();
      } catch (const BadFormula &error) {
        return op.emitError(error.what());
      }
    }
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    return success();
  }

  /// The final value of an argument that was stored to, or null.
  Value finalValue(BlockArgument argument) {
    const Tensor &tensor = tensorOf(argument);
    if (tensor.version == 0)
      return {};
    const Value value = read(tensorOf(argument));
    return tensor.writtenWithGrad ? value : DetachOp::create(builder, value);
  }

  /// Gives `value` an identity that covers its uses so far, and that CSE cannot merge.
  Value tap(Value value) {
    if (value.getDefiningOp<HookOp>() || !elementOf(value).isFloat())
      return value;
    Operation *now = &*builder.getInsertionPoint();
    SmallVector<OpOperand *> uses;
    for (OpOperand &use : value.getUses())
      if (!now->isBeforeInBlock(use.getOwner()))
        uses.push_back(&use);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(value);
    // A view that folds away must not leave the hook on the result of the op before it.
    const bool isView =
        isa_and_present<ReshapeOp, PermuteOp, SliceOp, BroadcastOp>(value.getDefiningOp());
    const Value tapped = HookOp::create(
        builder, isView ? WithEdgeOp::create(builder, value, value).getResult() : value,
        ValueRange());
    for (OpOperand *use : uses)
      use->set(tapped);
    return taps[value] = tapped;
  }

private:
  Tensor &tensorOf(Value value) {
    std::unique_ptr<Tensor> &tensor = tensors[value];
    if (!tensor) {
      tensor = std::make_unique<Tensor>();
      tensor->current = value;
    }
    return *tensor;
  }

  void link(Value child, Value parent, Operation *view) {
    Tensor &base = tensorOf(parent), &tensor = tensorOf(child);
    tensor.root = base.root;
    tensor.parent = &base;
    tensor.view = view;
    tensor.version = base.root->version;
  }

  Value read(Tensor &wanted) {
    SmallVector<Tensor *> stale;
    for (Tensor *next = &wanted; next->version != next->root->version; next = next->parent)
      stale.push_back(next);
    for (Tensor *tensor : llvm::reverse(stale)) {
      tensor->version = tensor->root->version;
      tensor->forViews = viewAgain(*tensor);
      tensor->current = tensor->view ? viewAgain(*tensor) : latest(*tensor->parent);
      if (tensor->history)
        tensor->current = WithEdgeOp::create(builder, tensor->current, tensor->history);
    }
    return latest(wanted);
  }

  Value viewAgain(const Tensor &tensor) {
    const Tensor &parent = *tensor.parent;
    const Value whole = parent.isBase() ? latest(parent) : parent.forViews;
    if (!tensor.view)
      return whole;
    Operation *again = builder.clone(*tensor.view);
    again->setOperand(0, whole);
    const Expr view(builder, again->getResult(0));
    // In eager, the zeros that an empty one gives its base do not depend on its cotangent.
    const bool isCutOff =
        view.element().isFloat() && product(view.sizes()) == 0 && !isa<DetachOp>(again);
    return (isCutOff ? view.zip<WithEdgeOp>(view.map<TruncOp>()) : view).value();
  }

  Value latest(const Tensor &tensor) const {
    return taps.lookup_or(tensor.current, tensor.current);
  }

  /// The parent's value once the part of it that `tensor` views is `part`.
  Value scatter(Tensor &tensor, const Expr &part) {
    const Expr whole(builder, read(*tensor.parent));
    if (auto slice = dyn_cast_if_present<SliceOp>(tensor.view))
      return whole.replaceSlice(part, slice.getDim(), slice.getStart(), int64_t(slice.getStep()))
          .value();
    if (auto permute = dyn_cast_if_present<PermuteOp>(tensor.view))
      return part.permute(invertPermutationVector(permute.getDims())).value();
    if (isa_and_present<BroadcastOp>(tensor.view))
      throw BadFormula("cannot store to a broadcast tensor, whose elements share memory");
    return part.reshape(whole.sizes()).value();
  }

  void write(Tensor *tensor, Value value, bool withGrad) {
    for (; tensor->parent; tensor = tensor->parent) {
      if (withGrad && isa_and_present<DetachOp>(tensor->view)) {
        tensor->history = value;
        withGrad = false;
      }
      value = scatter(*tensor, Expr(builder, value));
    }
    if (elementOf(value).isFloat())
      value = withGrad ? HookOp::create(builder, value, ValueRange()).getResult()
                       : WithEdgeOp::create(builder, value, read(*tensor)).getResult();
    tensor->current = value;
    tensor->writtenWithGrad |= withGrad;
    ++tensor->version;
  }

  LogicalResult visitView(AtenOp call, Value base) {
    Operation *before = call->getPrevNode();
    FailureOr<SmallVector<Value>> results = decompose(call);
    if (failed(results))
      return failure();
    const Value input = call->getOperand(0);
    for (Operation *op = before ? before->getNextNode() : &block.front(); op != call;
         op = op->getNextNode()) {
      if (op->getNumOperands() == 1)
        link(op->getResult(0), op->getOperand(0) == input ? base : op->getOperand(0), op);
    }
    for (auto [name, value] : llvm::zip(call.getResults(), *results)) {
      // Even an alias of the whole tensor needs a value of its own, for a hook to act on.
      Operation *identity =
          value == input ? ReshapeOp::create(builder, input.getType(), input) : ReshapeOp();
      link(name, identity ? base : value, identity);
      tensorOf(name).current = identity ? identity->getResult(0) : value;
    }
    replaced.push_back(call);
    return success();
  }

  LogicalResult visit(Operation *op) {
    const SmallVector<Value> names(op->getOperands());
    for (OpOperand &operand : op->getOpOperands())
      if (!isa<StoreOp>(op) || operand.getOperandNumber() == 0)
        operand.set(read(tensorOf(operand.get())));

    if (auto call = dyn_cast<AtenOp>(op); call && isView(call) && !names.empty())
      return visitView(call, names.front());
    if (auto store = dyn_cast<StoreOp>(op)) {
      write(&tensorOf(store.getTarget()), store.getValue(), !store.getNoGrad());
      replaced.push_back(op);
    } else if (auto apply = dyn_cast<ApplyOp>(op)) {
      if (failed(functionalizeRegion(apply.getFwd().front(), 0)))
        return failure();
      keepSavedApart(apply);
      return functionalizeRegion(apply.getBwd().front(), apply.getSaved().size());
    } else if (auto grad = dyn_cast<GradOp>(op)) {
      for (OpOperand &input : grad.getInputsMutable())
        tap(input.get());
    } else if (auto hook = dyn_cast<HookOp>(op)) {
      return visitHook(hook, names.front());
    }
    return success();
  }

  LogicalResult visitHook(HookOp hook, Value name) {
    if (hook.getInPlace()) {
      Value value = hook.getInput();
      while (auto updated = value.getDefiningOp<WithEdgeOp>())
        value = updated.getEdge();
      hook.getInputMutable().assign(tap(value));
      hook.setInPlace(false);
      hook.setChained(true);
      hook.getResult().replaceAllUsesWith(name);
    }
    return hook.getBwd().empty()
               ? success()
               : functionalizeRegion(hook.getBwd().front(), hook->getNumOperands());
  }

  Block &block;
  ImplicitLocOpBuilder builder;
  llvm::DenseMap<Value, std::unique_ptr<Tensor>> tensors;
  llvm::DenseMap<Value, Value> taps;
  SmallVector<Operation *> replaced;
};

struct FunctionalizePass : impl::FunctionalizeBase<FunctionalizePass> {
  void runOnOperation() override {
    FuncOp func = getOperation();
    if (registrationOf(func))
      return;
    Block &block = func.getBody().front();
    Functionalizer functionalizer(block);
    if (failed(functionalizer.run()))
      return signalPassFailure();

    Operation *terminator = block.getTerminator();
    for (OpOperand &result : terminator->getOpOperands())
      if (isTensor(result.get().getType()) && !isa<BlockArgument>(result.get()))
        functionalizer.tap(result.get());
    Builder builder(&getContext());
    SmallVector<Value> written;
    SmallVector<DictionaryAttr> attributes;
    func.getAllResultAttrs(attributes);
    for (BlockArgument argument : block.getArguments()) {
      if (const Value value = functionalizer.finalValue(argument)) {
        written.push_back(value);
        attributes.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
            attr::writes, builder.getI64IntegerAttr(argument.getArgNumber()))));
      }
    }
    terminator->insertOperands(terminator->getNumOperands(), written);
    func.updateType();
    func.setAllResultAttrs(attributes);
  }
};

} // namespace

LogicalResult functionalizeRegion(Block &block, unsigned persistent) {
  Functionalizer functionalizer(block);
  if (failed(functionalizer.run()))
    return failure();
  // A hook's first argument is the gradient, which is not the caller's to see.
  const unsigned first = isa<HookOp>(block.getParentOp()) ? 1 : 0;
  for (BlockArgument argument : block.getArguments().take_front(persistent).drop_front(first)) {
    if (const Value value = functionalizer.finalValue(argument)) {
      OpBuilder builder(block.getTerminator());
      StoreOp::create(builder, value.getLoc(), value, argument, /*no_grad=*/true);
    }
  }
  return success();
}

} // namespace trace
