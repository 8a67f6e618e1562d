#include "Plan.h"

#include "trace/Dialect/Expr.h"

using namespace mlir;

namespace trace {
namespace {

/// Without the marks of earlier passes, which would make equal kernels differ.
SmallVector<NamedAttribute> inherentAttributes(Operation *op) {
  return llvm::filter_to_vector(op->getAttrs(),
                                [](NamedAttribute a) { return !a.getNameDialect(); });
}

/// The loops of a finished group: in the order of its memory, and as few as its accesses allow.
struct Nest {
  Sizes extents;
  SmallVector<int64_t> rows;
  /// For each loop, the innermost of the group's loops that were merged into it.
  SmallVector<unsigned> innermost;

  Nest(const Group &group, ArrayRef<Index> accesses, const Hints &hints) {
    // The first access that moves with most loops sets the order. Stores come first.
    const Index *lead = llvm::max_element(accesses, [&](const Index &a, const Index &b) {
      return group.loopsOf({a}).count() < group.loopsOf({b}).count();
    });
    std::vector<int64_t> steps;
    for (unsigned loop : group.order)
      steps.push_back(hints(lead->steps[loop]));
    for (unsigned position : memoryOrder(std::vector<int64_t>(steps.size(), 2), steps)) {
      const unsigned loop = group.order[position];
      auto continues = [&](const Index &access) {
        return access.steps[innermost.back()] == access.steps[loop] * group.extents[loop];
      };
      if (innermost.empty() || !llvm::all_of(accesses, continues) ||
          (group.rows && group.rows->test(loop) != group.rows->test(innermost.back()))) {
        extents.emplace_back(1);
        innermost.emplace_back();
      }
      extents.back() *= group.extents[loop];
      innermost.back() = loop;
    }
    for (auto [position, loop] : llvm::enumerate(innermost))
      if (group.rows ? group.rows->test(loop) : position + 1 < innermost.size())
        rows.push_back(int64_t(position));
  }

  Sizes stepsOf(const Index &access) const {
    Sizes steps;
    for (unsigned loop : innermost)
      steps.push_back(access.steps[loop]);
    return steps;
  }
};

class Emitter {
public:
  Emitter(Block &block, const Layouts &layouts)
      : layouts(layouts), builder(block.getTerminator()->getLoc(), block.getTerminator()) {}

  void emitCall(Operation *op) {
    builder.setLoc(op->getLoc());
    for (OpOperand &operand : op->getOpOperands())
      if (isTensor(operand.get().getType()) && !operand.get().getDefiningOp<RegisterAutogradOp>())
        operand.set(inMemory(operand.get()));
    if (isa<MatmulOp>(op)) // a scatter may go on to update it
      buffers[op->getResult(0)] = op->getResult(0);
    if (!op->hasTrait<OpTrait::IsTerminator>())
      op->moveBefore(&*builder.getInsertionPoint());
  }

  void emitKernel(const Group &group) {
    SmallVector<Index> accesses;
    for (unsigned node : group.stores)
      accesses.push_back(addressOf(group, node));
    for (auto [id, node] : llvm::enumerate(group.nodes)) {
      if (node.kind == Node::Load)
        accesses.push_back(addressOf(group, id));
      else if (auto iota = node.value.getDefiningOp<IotaOp>())
        accesses.push_back(group.flatten(node.indices, iota.getSteps(), iota.getStart()));
    }
    const Nest nest(group, accesses, layouts.hints);
    Body body{group, nest};
    ImplicitLocOpBuilder inner(builder.getLoc(), builder.getContext());
    inner.createBlock(&body.region);
    SmallVector<Value> yielded;
    SmallVector<Attribute> stores;
    SmallVector<Location> locations;
    llvm::SmallSetVector<Value, 4> written;
    for (unsigned node : llvm::reverse(group.stores)) {
      const Value value = group.nodes[node].value;
      yielded.push_back(emitNode(body, node, inner));
      stores.push_back(accessOf(body, node, written, isa<PartialReduceOp>(value.getDefiningOp())));
      locations.push_back(value.getLoc());
    }
    YieldOp::create(inner, yielded);

    builder.setLoc(builder.getFusedLoc(locations));
    const auto ins = llvm::map_to_vector(body.read, [&](Value buffer) { return latest(buffer); });
    const auto outs = llvm::map_to_vector(written, [&](Value buffer) -> Value {
      const Value partlyFilled = buffers.lookup(buffer);
      return partlyFilled ? partlyFilled
                          : EmptyOp::create(builder, buffer.getType(), layouts.of(buffer).strides);
    });
    auto kernel =
        KernelOp::create(builder, TypeRange(ValueRange(outs)), ins, outs, nest.extents, nest.rows,
                         builder.getArrayAttr(body.loads), builder.getArrayAttr(stores),
                         group.workers, nullptr, nullptr, group.isSequential);
    kernel.getBody().takeBody(body.region);
    for (auto [buffer, result] : llvm::zip(written, kernel.getResults()))
      buffers[buffer] = result;
  }

private:
  struct Body {
    const Group &group;
    const Nest &nest;
    Region region;
    llvm::SmallSetVector<Value, 4> read;
    SmallVector<Attribute> loads;
    llvm::DenseMap<unsigned, Value> emitted{};
  };

  Value latest(Value buffer) const { return buffers.lookup_or(buffer, buffer); }

  Value inMemory(Value value) {
    const Placement &placement = layouts.of(value);
    if (placement.buffer == value)
      return latest(value);
    Value &view = views[value];
    if (!view)
      view = ViewOp::create(builder, value.getType(), latest(placement.buffer), placement.offset,
                            placement.strides);
    return view;
  }

  Index addressOf(const Group &group, unsigned node) const {
    const Placement &placement = layouts.of(group.nodes[node].value);
    return group.flatten(group.nodes[node].indices, placement.strides, placement.offset);
  }

  AccessAttr accessOf(Body &body, unsigned node, llvm::SmallSetVector<Value, 4> &operands,
                      bool partial) {
    const Value buffer = layouts.of(body.group.nodes[node].value).buffer;
    operands.insert(buffer);
    const Index address = addressOf(body.group, node);
    return AccessAttr::get(builder.getContext(), llvm::find(operands, buffer) - operands.begin(),
                           body.nest.stepsOf(address), address.offset, partial);
  }

  Value emitLoad(Body &body, unsigned id, Type type) {
    const Attribute access = accessOf(body, id, body.read, /*partial=*/false);
    const size_t index = llvm::find(body.loads, access) - body.loads.begin();
    if (index == body.loads.size()) {
      body.loads.push_back(access);
      body.region.addArgument(type, body.group.nodes[id].value.getLoc());
    }
    return body.region.getArgument(index);
  }

  /// A gather or a scatter, given the load of the first element along its dimension.
  Value emitIndexed(Operation *op, ValueRange operands, ImplicitLocOpBuilder &inner) const {
    const Value tensor = op->getOperand(0);
    const int64_t dim = op->getAttrOfType<IntegerAttr>("dim").getInt();
    const Size stride = layouts.of(tensor).strides[dim];
    const Expr given(inner, operands[1]);
    const Value last = IotaOp::create(inner, operands[1].getType(), sizesOf(tensor)[dim] - 1,
                                      Sizes(given.rank(), 0));
    const Value index = given.zip<MinimumOp>({inner, last}).zip<MaximumOp>(given.like(0.0)).value();
    const Expr found(inner, LoadAtOp::create(inner, operands[0], index, stride));
    auto scatter = dyn_cast<ScatterOp>(op);
    if (!scatter)
      return found.value();
    const Expr update(inner, operands[2]);
    const std::optional<ReduceKind> kind = scatter.getKind();
    return StoreAtOp::create(inner, (kind ? found.combine(*kind, update) : update).value(), index,
                             stride);
  }

  /// Each step reads back what the step before stored.
  Value emitScan(Body &body, ScanOp scan, ValueRange operands, ImplicitLocOpBuilder &inner) {
    const unsigned node = body.group.stores.front();
    const Index &along = body.group.nodes[node].indices[scan.getDim()];
    const Expr term(inner, operands.front());
    const Expr position(inner, IotaOp::create(inner, tensorType(term.sizes(), inner.getI64Type()),
                                              Size(0), body.nest.stepsOf(along)));
    const Expr isFirst = position == 0;
    const Value back = isFirst.select(position, position.like(-1.0)).value();
    // Until it has been stored to, the result's buffer is its own input.
    buffers[scan] = EmptyOp::create(builder, scan.getType(), layouts.of(scan).strides);
    Expr before(inner, LoadAtOp::create(inner, emitLoad(body, node, term.value().getType()), back,
                                        layouts.of(scan).strides[scan.getDim()]));
    before.value().getDefiningOp()->setAttr("last_stored", inner.getUnitAttr());
    if (scan.getDecay())
      before = before * Expr(inner, operands.back());
    return isFirst.select(term, before.combine(scan.getKind(), term)).value();
  }

  Value emitOp(Body &body, const Node &node, ValueRange operands, Type type,
               ImplicitLocOpBuilder &inner) {
    Operation *op = node.value.getDefiningOp();
    inner.setLoc(op->getLoc());
    if (auto iota = dyn_cast<IotaOp>(op)) {
      const Index index = body.group.flatten(node.indices, iota.getSteps(), iota.getStart());
      return IotaOp::create(inner, type, index.offset, body.nest.stepsOf(index));
    }
    if (isa<GatherOp, ScatterOp>(op))
      return emitIndexed(op, operands, inner);
    if (auto scan = dyn_cast<ScanOp>(op))
      return emitScan(body, scan, operands, inner);
    if (isa<CopyOp>(op))
      return operands.front();
    if (op->hasTrait<Pointwise>())
      return inner
          .create(op->getLoc(), op->getName().getIdentifier(), operands, type,
                  inherentAttributes(op))
          ->getResult(0);

    auto partial = dyn_cast<PartialReduceOp>(op);
    const bool total = partial && body.group.loopsOf(node.indices).none();
    Sizes sizes = body.nest.extents;
    for (auto [loop, size] : llvm::enumerate(sizes))
      if (total || llvm::is_contained(body.nest.rows, int64_t(loop)) == bool(partial))
        size = 1;
    const Expr reduced =
        Expr(inner, operands.front())
            .reduce(partial ? partial.getKind() : cast<ReduceOp>(op).getKind(), sizes);
    return (partial ? reduced : reduced.expand(body.nest.extents)).value();
  }

  /// It keeps its own stack, as a chain of views can be as long as the trace.
  Value emitNode(Body &body, unsigned root, ImplicitLocOpBuilder &inner) {
    auto isPending = [&](unsigned id) { return !body.emitted.contains(id); };
    SmallVector<unsigned> stack = {root};
    while (isPending(root)) {
      const Node &node = body.group.nodes[stack.back()];
      if (const auto *next = llvm::find_if(node.operands, isPending); next != node.operands.end()) {
        stack.push_back(*next);
        continue;
      }
      const unsigned id = stack.pop_back_val();
      const auto operands = llvm::map_to_vector(
          node.operands, [&](unsigned operand) { return body.emitted.at(operand); });
      const Type type = tensorType(body.nest.extents, elementOf(node.value));
      if (node.kind == Node::Alias)
        body.emitted[id] = operands.front();
      else if (node.kind == Node::Load)
        body.emitted[id] = emitLoad(body, id, type);
      else
        body.emitted[id] = emitOp(body, node, operands, type, inner);
    }
    return body.emitted.at(root);
  }

  const Layouts &layouts;
  ImplicitLocOpBuilder builder;
  llvm::DenseMap<Value, Value> buffers, views;
};

} // namespace

void emitSteps(Block &block, const Layouts &layouts, ArrayRef<Step> steps) {
  SmallVector<Operation *> fused;
  for (Operation &op : block)
    if (isComputed(&op) || op.hasTrait<ViewLike>() || isSequential(&op) || isa<ConcatOp>(op))
      fused.push_back(&op);
  Emitter emitter(block, layouts);
  for (const Step &step : steps) {
    if (step.group)
      emitter.emitKernel(*step.group);
    else
      emitter.emitCall(step.op);
  }
  for (Operation *op : llvm::reverse(fused))
    op->erase();
}

} // namespace trace
