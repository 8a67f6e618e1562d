#include "ReverseSweep.h"
#include "Derivatives.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace trace {
namespace {

bool isFloatTensor(Value value) { return elementOf(value).isFloat(); }

/// Moves a Function's forward in front of it, so that `fwd` only passes values through, and
/// returns its saved values. Its temporaries are constants out there, as they are in eager.
SmallVector<Value> hoistForward(ApplyOp apply) {
  Block &body = apply.getFwd().front();
  Operation *yield = body.getTerminator(), *gradients = apply.getBwd().front().getTerminator();
  OpBuilder before(apply), inside(yield);
  const SmallVector<Operation *> ops(llvm::make_pointer_range(body.without_terminator()));
  IRMapping hoisted, edges, passed;
  edges.map(body.getArguments(), apply.getInputs());
  for (auto [argument, input] : llvm::zip(body.getArguments(), apply.getInputs()))
    hoisted.map(argument, DetachOp::create(before, apply.getLoc(), input));
  for (Operation *op : ops)
    before.clone(*op, hoisted);

  for (auto [index, value] : llvm::enumerate(llvm::to_vector(yield->getOperands()))) {
    if (isa<BlockArgument>(value))
      continue;
    if (!passed.contains(value)) {
      apply.getInputsMutable().append(hoisted.lookup(value));
      OpBuilder atEnd(gradients);
      gradients->insertOperands(gradients->getNumOperands(),
                                {NoneOp::create(atEnd, apply.getLoc())});
      passed.map(value, DetachOp::create(inside, value.getLoc(),
                                         body.addArgument(value.getType(), value.getLoc())));
      // A saved result keeps its edge.
      edges.map(value,
                index < apply.getNumResults() ? apply.getResult(index) : hoisted.lookup(value));
    }
    edges.map(passed.lookup(value), edges.lookup(value));
    yield->setOperand(index, passed.lookup(value));
  }
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  return llvm::map_to_vector(apply.getSaved(), [&](Value value) { return edges.lookup(value); });
}

} // namespace

LogicalResult ReverseSweep::sweepFrom(Operation *end) {
  const SmallVector<Operation *> ops(
      llvm::make_pointer_range(llvm::make_range(end->getBlock()->begin(), end->getIterator())));
  for (Operation *op : llvm::reverse(ops)) {
    builder.setLoc(op->getLoc());
    try {
      visit(op);
    } catch (const BadFormula &error) {
      return op->emitError(error.what());
    }
  }
  return success();
}

Value ReverseSweep::total(Value value) {
  AccumulateOp sum = totals[value] = sums[value].build(builder);
  return sum ? sum.getResult() : Value();
}

/// Makes `value` present just when one of `cotangents` is, and the engine goes behind `result`.
Value ReverseSweep::gate(Value value, ValueRange cotangents, Value result) {
  SmallVector<Value> conditions(cotangents);
  conditions.append(reaching.flags);
  return GateOp::create(builder, value, conditions, result ? feedsOf(result) : nullptr,
                        reaching.sources.empty() ? nullptr
                                                 : builder.getDenseI64ArrayAttr(reaching.sources));
}

ReverseSweep::Reach ReverseSweep::reachOf(ArrayRef<OpResult> results) {
  Reach all;
  for (Value result : results)
    all.add(std::exchange(reachedFrom[result], {}));
  llvm::sort(all.sources);
  all.sources.erase(llvm::unique(all.sources), all.sources.end());
  all.flags = llvm::to_vector<1>(llvm::SmallSetVector<Value, 4>(llvm::from_range, all.flags));
  if (all.size() <= longestList)
    return all;
  const Expr flag = Expr::full(builder, tensorType({}, builder.getI1Type()), 1);
  return {.flags = {GateOp::create(builder, flag.value(), all.flags, nullptr,
                                   builder.getDenseI64ArrayAttr(all.sources))}};
}

/// A cotangent for each of `results`: zeros where it has none.
SmallVector<Value> ReverseSweep::materialize(ValueRange results, ValueRange gradients,
                                             ValueRange present) {
  SmallVector<Value> cotangents;
  for (auto [result, gradient] : llvm::zip(results, gradients))
    cotangents.push_back(
        gate(gradient ? gradient : Expr::full(builder, result.getType(), 0).value(), present));
  return cotangents;
}

/// Copies a user's backward into ours, to run only if one of `present` is, and returns what it
/// yields. `result` is a differentiable result of the op that holds it.
SmallVector<Value> ReverseSweep::splice(Block &body, ValueRange arguments, ValueRange present,
                                        Value result) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &op : body.without_terminator()) {
    auto gated = dyn_cast<GateOp>(op);
    if (isa<JunctionOp, ReentryOp>(op) || (gated && (gated.getFeeds() || gated.getReachedFrom())))
      throw BadFormula("its backward holds a '" + op.getName().getStringRef() +
                       "' that has a meaning only in a 'trace.register_autograd'");
    auto store = dyn_cast<StoreOp>(op);
    const Value target = store ? callersTensor(mapping.lookup(store.getTarget())) : Value();
    if (store && !target)
      continue;
    Value guarded;
    if (op.getNumOperands() > 0 && hasVisibleEffect(&op))
      guarded = gate(mapping.lookup(op.getOperand(0)), present, result);
    Operation *copy = builder.clone(op, mapping);
    if (guarded)
      copy->setOperand(0, guarded);
    if (store)
      copy->setOperand(1, target);
  }
  return llvm::map_to_vector(body.getTerminator()->getOperands(), [&](Value yielded) {
    return isTensor(yielded.getType()) ? gate(mapping.lookup(yielded), present) : Value();
  });
}

void ReverseSweep::visitApply(ApplyOp apply, SmallVector<Value> arguments, ValueRange gradients,
                              ValueRange present, Value result) {
  if (apply.getSkipAbsent()) {
    for (auto [output, gradient] : llvm::zip(apply.getResults(), gradients))
      arguments.push_back(gradient ? gradient
                                   : gate(Expr::full(builder, output.getType(), 0).value(), {}));
  } else {
    llvm::append_range(arguments, materialize(apply.getResults(), gradients, present));
  }
  const SmallVector<Value> results = splice(apply.getBwd().front(), arguments, present, result);
  for (auto [input, gradient] : llvm::zip(apply.getInputs(), results))
    if (gradient)
      sums[input].add(gradient);
}

void ReverseSweep::visitHook(HookOp hook, Value gradient) {
  SmallVector<HookOp> hooks = chains.lookup(hook);
  hooks.push_back(hook);
  if (hook.getChained()) {
    llvm::append_range(chains[hook.getInput()], hooks);
    // The captures' own gradients are summed before the chain runs.
    for (Value captured : hook.getCaptures())
      forward(captured);
  } else if (gradient) {
    llvm::sort(hooks, [](HookOp a, HookOp b) { return a->isBeforeInBlock(b); });
    for (HookOp next : hooks) {
      if (next.getBwd().empty())
        continue;
      SmallVector<Value> arguments = {gradient};
      for (Value captured : next.getCaptures())
        arguments.push_back(forward(captured).value());
      gradient = splice(next.getBwd().front(), arguments, gradient, hook).front();
    }
    hooked[hook] = gradient;
  }
  if (gradient)
    sums[hook.getInput()].add(gradient);
}

/// Leaves the derivative to PyTorch's autograd, at run time.
void ReverseSweep::visitLibraryCall(LibraryCallOp call, ValueRange gradients, ValueRange present) {
  SmallVector<Value> operands;
  SmallVector<Attribute> arguments(call.getArgs().getValue());
  for (Value input : call.getInputs())
    operands.push_back(forward(input).value());
  for (Value cotangent : materialize(call.getResults(), gradients, present)) {
    if (!isFloatTensor(cotangent))
      continue;
    arguments.push_back(OperandAttr::get(builder.getContext(), operands.size()));
    operands.push_back(cotangent);
  }
  const auto inputs = llvm::filter_to_vector(call.getInputs(), isFloatTensor);
  SmallVector<int64_t> pullbacks(call.getPullbacks()), wrt(call.getWrt());
  pullbacks.push_back(call.getNumOperands());
  for (OpOperand *input : activity.activeOperands(call))
    wrt.push_back(input->getOperandNumber());
  auto derivative = LibraryCallOp::create(builder, TypeRange(ValueRange(inputs)), call.getCallee(),
                                          operands, builder.getArrayAttr(arguments), nullptr,
                                          nullptr, nullptr, call.getReason(),
                                          /*ordered=*/false, ArrayRef<int64_t>(), pullbacks, wrt);
  for (auto [input, gradient] : llvm::zip(inputs, derivative.getResults()))
    sums[input].add(gradient);
}

void ReverseSweep::visitPrimitive(Operation *op, Value cotangent) {
  const Expr gradient(builder, cotangent);
  for (OpOperand *operand : activity.activeOperands(op)) {
    auto read = [&](Value value) { return forward(value); };
    const Value term = pullBack(op, operand->getOperandNumber(), gradient, read).value();
    if (op->hasAttr(attr::keepPrecision))
      term.getDefiningOp()->setAttr(attr::keepPrecision, builder.getUnitAttr());
    // Zeros are still absent if the cotangent is.
    sums[operand->get()].add(term.getDefiningOp<FullOp>() ? gate(term, cotangent) : term);
  }
}

void ReverseSweep::visitConcat(ConcatOp concat, Value gradient) {
  Size start = 0;
  for (Value piece : concat.getPieces()) {
    const Size length = sizesOf(piece)[concat.getDim()];
    if (activity.isActive(piece))
      sums[piece].add(Expr(builder, gradient).slice(concat.getDim(), start, length).value());
    start += length;
  }
}

void ReverseSweep::visit(Operation *op) {
  auto isActive = [&](Value value) { return activity.isActive(value); };
  const auto results = llvm::filter_to_vector(op->getResults(), isActive);
  if (results.empty())
    return;
  // Reading a saved result lets a second derivative add to its gradient, so that comes first.
  auto apply = dyn_cast<ApplyOp>(op);
  SmallVector<Value> saved;
  if (apply && llvm::any_of(results, [&](Value result) { return reachedFrom[result].size() > 0; }))
    saved = llvm::map_to_vector(hoistForward(apply),
                                [&](Value value) { return forward(value).value(); });
  const auto gradients = llvm::map_to_vector(
      op->getResults(), [&](Value v) { return isActive(v) ? total(v) : Value(); });
  const Reach reach = reachOf(results);
  for (OpOperand *operand : activity.activeOperands(op))
    reachedFrom[operand->get()].add(reach);
  reaching = apply && !apply.getSkipAbsent() ? reach : Reach();

  if (auto hook = dyn_cast<HookOp>(op))
    return visitHook(hook, gradients.front());
  const auto present = llvm::filter_to_vector(gradients, [](Value v) { return bool(v); });
  if ((present.empty() && reaching.size() == 0) || activity.activeOperands(op).empty())
    return;

  auto call = dyn_cast<LibraryCallOp>(op);
  if (apply) {
    visitApply(apply, saved, gradients, present, results.front());
  } else if (call && !call.getOrdered() && call.getMutated().empty()) {
    visitLibraryCall(call, gradients, present);
  } else if (call || isa<OpaqueCallOp>(op)) {
    const Expr never = Expr(builder, present.front()).truth(false);
    Expr(builder, gate(never.value(), present, results.front()))
        .require(("cannot differentiate '" + op->getAttrOfType<StringAttr>("callee").getValue() +
                  "', which runs outside the trace and has effects")
                     .str());
  } else if (auto slice = dyn_cast<SliceOp>(op); slice && slice.getStep() == 1) {
    sums[slice.getInput()].add(slice, present.front());
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    visitConcat(concat, present.front());
  } else if (auto edged = dyn_cast<WithEdgeOp>(op); edged && edged.getFlat()) {
    const Expr gradient(builder, present.front()), flat = historyOf(edged.getEdge()).map<TruncOp>();
    sums[edged.getEdge()].add(gradient.zip<WithEdgeOp>(gradient + flat).value());
  } else {
    visitPrimitive(op, present.front());
  }
}

} // namespace trace
