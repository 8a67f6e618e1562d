#include "ReverseSweep.h"

#include "trace/Transforms/Backward.h"
#include "trace/Transforms/Passes.h"

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_DIFFERENTIATE
#include "trace/Transforms/Passes.h.inc"

namespace {

/// The trace's differentiable arguments and results, and where eager's graph has edges.
class Edges {
public:
  Edges(FuncOp func, SmallVector<Value> arguments, Activity &activity)
      : inputs(std::move(arguments)) {
    Block &block = func.getBody().front();
    for (OpOperand &returned : block.getTerminator()->getOpOperands()) {
      if (!activity.isActive(returned.get()))
        continue;
      // Each output must be a value of its own.
      if (isa<BlockArgument>(returned.get()) || outputIndex(returned.get())) {
        OpBuilder builder(block.getTerminator());
        returned.set(
            HookOp::create(builder, returned.get().getLoc(), returned.get(), ValueRange()));
        activity.activate(returned.get());
      }
      outputIndices[returned.get()] = outputs.size();
      outputs.push_back(returned.get());
    }

    for (auto [index, input] : llvm::enumerate(inputs))
      behind[input] = {unsigned(index)};
    for (Operation &op : block) {
      std::vector<unsigned> entries;
      for (OpOperand *operand : activity.activeOperands(&op)) {
        if (std::optional<unsigned> output = outputIndex(operand->get()))
          entries.push_back(inputs.size() + *output);
        else
          llvm::append_range(entries, behind.at(operand->get()));
      }
      llvm::sort(entries);
      entries.erase(llvm::unique(entries), entries.end());
      if (entries.size() > longestList) {
        bundles.push_back(std::move(entries));
        entries = {unsigned(targetCount() + bundles.size() - 1)};
      }
      for (Value result : op.getResults())
        if (activity.isActive(result))
          behind[result] = entries;
    }
  }

  size_t targetCount() const { return inputs.size() + outputs.size(); }
  std::optional<unsigned> outputIndex(Value value) const {
    auto found = outputIndices.find(value);
    return found == outputIndices.end() ? std::nullopt : std::optional(found->second);
  }
  /// The targets that the gradient of `value` reaches before any output: inputs, then outputs.
  std::vector<unsigned> targetsBehind(Value value) const {
    return unbundle(behind.at(value), targetCount(), bundles);
  }

  SmallVector<Value> inputs, outputs;
  /// The same, with the longer lists in bundles.
  llvm::DenseMap<Value, std::vector<unsigned>> behind;
  std::vector<std::vector<unsigned>> bundles;

private:
  llvm::DenseMap<Value, unsigned> outputIndices;
};

/// Builds the backward in a region of its own, which is given the forward values that it reads.
class Registrar : public ReverseSweep {
public:
  Registrar(FuncOp func, const Activity &activity, const Edges &edges)
      : ReverseSweep(activity, func.getLoc()), func(func), edges(edges) {
    builder.createBlock(&backward);
    for (Value output : edges.outputs)
      addSource(output);
  }

  LogicalResult run() {
    if (failed(sweepFrom(func.getBody().front().getTerminator())))
      return failure();
    builder.setLoc(func.getLoc());
    SmallVector<Value> gradients;
    for (Value input : edges.inputs) {
      const Value gradient = total(input);
      gradients.push_back(gradient ? gradient : NoneOp::create(builder));
    }
    YieldOp::create(builder, gradients);
    buildRegistration();
    return success();
  }

private:
  Value addSource(Value value) {
    markReached(value, sources.size());
    sources.push_back(value);
    return cotangents.addArgument(value.getType(), value.getLoc());
  }

  /// The cotangent that a second derivative gives `value`, which the backward reads.
  unsigned sourceFor(Value value) {
    // A hook or an output that is the value's only use is the tensor that eager would have saved.
    while (!edges.outputIndex(value) && !isa<BlockArgument>(value) && value.hasOneUse()) {
      auto hook = dyn_cast<HookOp>(*value.user_begin());
      if (!hook || hook.getInput() != value || (!totals.lookup(hook) && !edges.outputIndex(hook)))
        break;
      value = hook;
    }
    if (std::optional<unsigned> output = edges.outputIndex(value))
      return *output;
    const Value cotangent = addSource(value);
    if (AccumulateOp built = totals.lookup(value))
      built.getTermsMutable().append(cotangent);
    else
      sums[value].add(cotangent);
    return sources.size() - 1;
  }

  Expr forward(Value value) override {
    if (const Value known = visible.lookup(value))
      return {builder, known};
    Value inside;
    if (isa_and_present<FullOp, IotaOp>(value.getDefiningOp())) {
      inside = builder.clone(*value.getDefiningOp())->getResult(0);
    } else {
      inside = backward.addArgument(value.getType(), value.getLoc());
      saved.push_back(value);
      if (activity.isActive(value))
        inside = ReentryOp::create(builder, inside, sourceFor(value));
    }
    return {builder, visible[value] = inside};
  }

  Expr historyOf(Value value) override {
    const Value zeros = Expr::full(builder, value.getType(), 0).value();
    return {builder, ReentryOp::create(builder, zeros, sourceFor(value))};
  }

  Value total(Value value) override {
    const Value inside = ReverseSweep::total(value);
    const std::optional<unsigned> output = edges.outputIndex(value);
    if (!output)
      return inside;
    // The engine runs an output's own source whenever it comes by.
    reachedFrom.erase(value);
    markReached(value, *output);
    const Value cotangent = cotangents.getArgument(*output);
    return inside ? JunctionOp::create(builder, *output, inside, cotangent) : cotangent;
  }

  DenseI64ArrayAttr feedsOf(Value result) override { return listOf(edges.targetsBehind(result)); }

  DenseI64ArrayAttr listOf(ArrayRef<unsigned> indices) {
    return builder.getDenseI64ArrayAttr(llvm::to_vector_of<int64_t>(indices));
  }

  Value callersTensor(Value inside) override {
    if (auto reentry = inside.getDefiningOp<ReentryOp>())
      inside = reentry.getInput();
    auto argument = dyn_cast<BlockArgument>(inside);
    const bool isCallers = argument && argument.getOwner() == &backward.front() &&
                           isa<BlockArgument>(saved[argument.getArgNumber()]);
    return isCallers ? inside : Value();
  }

  void buildRegistration() {
    for (BlockArgument argument : cotangents.getArguments())
      argument.replaceAllUsesWith(backward.addArgument(argument.getType(), argument.getLoc()));
    SmallVector<Attribute> reaches, bundles;
    for (auto [index, source] : llvm::enumerate(sources))
      reaches.push_back(listOf(index < edges.outputs.size() ? edges.targetsBehind(source)
                                                            : edges.behind.at(source)));
    for (const std::vector<unsigned> &bundle : edges.bundles)
      bundles.push_back(listOf(bundle));

    Operation *terminator = func.getBody().front().getTerminator();
    builder.setInsertionPoint(terminator);
    auto registration = RegisterAutogradOp::create(
        builder, TypeRange(ValueRange(edges.outputs)), edges.outputs, edges.inputs, saved,
        builder.getArrayAttr(reaches), bundles.empty() ? nullptr : builder.getArrayAttr(bundles));
    registration.getBwd().takeBody(backward);
    for (OpOperand &returned : terminator->getOpOperands())
      if (std::optional<unsigned> output = edges.outputIndex(returned.get()))
        returned.set(registration.getResult(*output));
  }

  FuncOp func;
  const Edges &edges;
  /// Stands in for the cotangents until all the saved values, which come before them, are known.
  Block cotangents;
  Region backward;
  SmallVector<Value> sources, saved;
  llvm::DenseMap<Value, Value> visible;
};

/// Undoes CSE for a hooked value: a second derivative reaches the hook only from the formula of
/// the op that made this tensor. The formulas of calls and matmuls do not read their results.
void unshareHookedValues(Block &block) {
  for (HookOp hook : block.getOps<HookOp>()) {
    Operation *op = hook.getInput().getDefiningOp();
    if (op && !op->hasOneUse() && op->getNumResults() == 1 && isMemoryEffectFree(op) &&
        !isa<MatmulOp, LibraryCallOp>(op))
      hook.getInputMutable().assign(OpBuilder(op).clone(*op)->getResult(0));
  }
}

struct DifferentiatePass : impl::DifferentiateBase<DifferentiatePass> {
  void runOnOperation() override {
    if (failed(differentiate(getOperation())))
      signalPassFailure();
  }
};

} // namespace

LogicalResult differentiate(FuncOp func) {
  if (registrationOf(func))
    return success();
  const WalkResult checked = func.walk([&](Operation *op) -> WalkResult {
    auto hook = dyn_cast<HookOp>(op);
    if (isa<AtenOp>(op))
      return op->emitOpError("must be decomposed first; run --trace-decompose");
    if ((hook && hook.getInPlace()) || (isa<StoreOp>(op) && op->getParentOp() == func))
      return op->emitOpError("must be functionalized first; run --trace-functionalize");
    return success();
  });
  if (checked.wasInterrupted())
    return failure();
  unshareHookedValues(func.getBody().front());
  for (GradOp op : llvm::to_vector(func.getOps<GradOp>()))
    if (failed(expandGrad(op)))
      return failure();

  auto inputs = llvm::filter_to_vector(ValueRange(func.getArguments()), [&](Value argument) {
    return bool(func.getArgAttr(cast<BlockArgument>(argument).getArgNumber(), attr::requiresGrad));
  });
  Activity activity(func.getBody().front(), inputs);
  const Edges edges(func, std::move(inputs), activity);
  if (!edges.outputs.empty() && failed(Registrar(func, activity, edges).run()))
    return failure();
  // With its detaches gone, the trace must not look differentiable to a second run of this pass.
  if (edges.outputs.empty()) {
    SmallVector<DictionaryAttr> attributes;
    func.getAllArgAttrs(attributes);
    for (DictionaryAttr &dictionary : attributes) {
      NamedAttrList list(dictionary);
      list.erase(attr::requiresGrad);
      dictionary = list.getDictionary(func.getContext());
    }
    func.setAllArgAttrs(attributes);
  }
  stripAutograd(func.getBody().front());
  return success();
}

} // namespace trace
