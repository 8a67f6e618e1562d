#include "MinCut.h"
#include "SinkToUses.h"

#include "trace/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_PARTITION
#include "trace/Transforms/Passes.h.inc"

namespace {

/// The cost of a saved byte. One that is in memory anyway is read once; any other is written too.
constexpr int64_t argumentCost = 8, storedCost = 10, newCost = 19;

bool isViewLike(Operation *op) { return isa<ReentryOp>(op) || op->hasTrait<ViewLike>(); }
bool isCheap(Operation *op) {
  return op && (isViewLike(op) || op->hasTrait<Pointwise>() || isa<IotaOp>(op));
}

/// What the users of a block's values ask of them, and so of all that they are views of.
struct Uses {
  void add(Block &block) {
    for (Operation &op : llvm::reverse(block))
      for (OpOperand &operand : op.getOpOperands())
        add(operand);
  }

  /// Whether a checkpoint asks for the value to be recomputed: it is used only inside its segment.
  bool mustRecompute(Value value) const {
    Operation *op = value.getDefiningOp();
    return op->hasAttr(attr::recompute) && isMemoryEffectFree(op) && !leaveSegment.contains(value);
  }

  /// An op outside the kernels reads these, which must therefore be in memory.
  llvm::DenseSet<Value> readFromMemory;

private:
  void add(OpOperand &use) {
    Operation *user = use.getOwner(), *op = use.get().getDefiningOp();
    if (isViewLike(user) ? readFromMemory.contains(user->getResult(0))
                         : isa<MatmulOp, LibraryCallOp, OpaqueCallOp>(user))
      readFromMemory.insert(use.get());
    const Attribute segment = op ? op->getAttr(attr::recompute) : nullptr;
    if (segment && (isa<RegisterAutogradOp>(user)
                        ? use.getOperandNumber() < user->getNumResults()
                        : user->getAttr(attr::recompute) != segment ||
                              (isViewLike(user) && !mustRecompute(user->getResult(0)))))
      leaveSegment.insert(use.get());
  }

  llvm::DenseSet<Value> leaveSegment;
};

class Partitioner {
public:
  Partitioner(FuncOp func, RegisterAutogradOp registration)
      : func(func), registration(registration), hints(func),
        backward(registration.getBwd().front()) {
    for (auto [index, returned] :
         llvm::enumerate(func.getBody().front().getTerminator()->getOperands())) {
      if (auto writes = func.getResultAttrOfType<IntegerAttr>(index, attr::writes))
        overwritten.insert(func.getArgument(writes.getInt()));
      if (func.getResultAttr(index, attr::saved))
        savedResults.insert(
            returned.getDefiningOp() == registration
                ? registration.getOutputs()[cast<OpResult>(returned).getResultNumber()]
                : returned);
    }
    uses.add(func.getBody().front());
    uses.add(backward);
    for (BlockArgument argument : func.getArguments())
      if (hasAttr(argument, attr::live))
        live.insert(argument);
    for (Operation &op : func.getBody().front())
      if (op.hasTrait<ViewLike>() && live.contains(op.getOperand(0)))
        live.insert(op.getResult(0));
  }

  void run() {
    const SmallVector<Value> needed(registration.getSaved());
    llvm::DenseSet<Value> wantedInMemory;
    for (auto [value, inside] : llvm::zip(needed, backward.getArguments())) {
      if (live.contains(value))
        continue;
      network.addEdge(nodeOf(value) + 1, MinCut::sink, MinCut::unbounded);
      if (uses.readFromMemory.contains(inside))
        wantedInMemory.insert(value);
    }
    for (Operation &op : llvm::reverse(func.getBody().front()))
      connect(op, wantedInMemory);
    for (BlockArgument argument : func.getArguments())
      if (nodes.contains(argument))
        keep(argument, maySave(argument) ? argumentCost : newCost, /*recomputable=*/false);
    rewrite(needed, network.solve());
  }

private:
  bool hasAttr(Value value, StringRef name) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && func.getArgAttr(argument.getArgNumber(), name);
  }

  /// Whether the caller would be surprised by an error for overwriting it before the backward.
  bool maySave(Value value) {
    return !isa<BlockArgument>(value) ||
           ((hasAttr(value, attr::saved) || hasAttr(value, attr::requiresGrad)) &&
            !live.contains(value) && !overwritten.contains(value));
  }

  /// Each value is two nodes, and cutting the edge between them saves it.
  unsigned nodeOf(Value value) {
    auto [entry, isNew] = nodes.try_emplace(value);
    if (isNew) {
      entry->second = network.addNode();
      network.addNode();
    }
    return entry->second;
  }

  void keep(Value value, int64_t costPerByte, bool recomputable) {
    constexpr int64_t overhead = 64, limit = int64_t(1) << 36;
    const int64_t bytes = std::min(hints.elements(value), limit) * bytesOf(elementOf(value));
    const unsigned node = nodeOf(value);
    network.addEdge(node, node + 1, (std::max<int64_t>(bytes, 0) + overhead) * costPerByte);
    if (!recomputable)
      network.addEdge(MinCut::source, node, MinCut::unbounded);
  }

  void connect(Operation &op, llvm::DenseSet<Value> &wantedInMemory) {
    for (Value value : op.getResults()) {
      if (!nodes.contains(value))
        continue;
      bool recomputable = isCheap(&op);
      if (isViewLike(&op) || uses.mustRecompute(value)) {
        recomputable = true;
        network.addEdge(nodeOf(value), nodeOf(value) + 1, MinCut::unbounded);
        if (isViewLike(&op) && wantedInMemory.contains(value))
          wantedInMemory.insert(op.getOperand(0));
      } else {
        const bool stored =
            !recomputable || savedResults.contains(value) || uses.readFromMemory.contains(value);
        recomputable &= !(stored && wantedInMemory.contains(value));
        keep(value, stored ? storedCost : newCost, recomputable);
      }
      if (recomputable)
        for (Value operand : op.getOperands())
          network.addEdge(nodeOf(operand) + 1, nodeOf(value), MinCut::unbounded);
    }
  }

  void rewrite(ArrayRef<Value> needed, const std::vector<bool> &inBackward) {
    const SmallVector<Value> old(backward.getArguments());
    SmallVector<Value> saved;
    IRMapping inside;
    llvm::DenseSet<Operation *> recomputed;
    OpBuilder outer(registration), inner = OpBuilder::atBlockBegin(&backward);
    auto save = [&](Value value) {
      saved.push_back(value);
      return backward.addArgument(value.getType(), value.getLoc());
    };
    auto visit = [&](Value value) {
      auto node = nodes.find(value);
      if (node == nodes.end() || !inBackward[node->second + 1])
        return;
      if (inBackward[node->second] && !inside.contains(value))
        recomputed.insert(inner.clone(*value.getDefiningOp(), inside));
      if (!inBackward[node->second])
        inside.map(value,
                   save(maySave(value) ? value : CopyOp::create(outer, value.getLoc(), value)));
    };
    llvm::for_each(func.getArguments(), visit);
    for (Operation &op : func.getBody().front())
      llvm::for_each(op.getResults(), visit);

    IRMapping referred;
    auto refer = [&](Value value) {
      SmallVector<Operation *> views;
      Value base = value;
      for (; !referred.contains(base) && !isa<BlockArgument>(base);
           base = views.back()->getOperand(0))
        views.push_back(base.getDefiningOp());
      if (!referred.contains(base))
        referred.map(base, save(base));
      for (Operation *view : llvm::reverse(views))
        inner.clone(*view, referred);
      return referred.lookup(value);
    };
    for (auto [value, argument] : llvm::zip(needed, old))
      Value(argument).replaceAllUsesWith(live.contains(value) ? refer(value)
                                                              : inside.lookup(value));
    for (Value cotangent : ArrayRef(old).drop_front(needed.size()))
      cotangent.replaceAllUsesWith(backward.addArgument(cotangent.getType(), cotangent.getLoc()));
    backward.eraseArguments(0, old.size());
    for (Operation *op : recomputed)
      op->removeAttr(attr::recompute);
    // Then few are alive at once.
    sinkToUses(backward, std::move(recomputed));
    registration.getSavedMutable().assign(saved);
  }

  FuncOp func;
  RegisterAutogradOp registration;
  Hints hints;
  Block &backward;
  MinCut network;
  llvm::DenseMap<Value, unsigned> nodes;
  Uses uses;
  llvm::DenseSet<Value> overwritten, savedResults;
  /// The arguments that the backward reads as they are by then, and their views.
  llvm::DenseSet<Value> live;
};

struct PartitionPass : impl::PartitionBase<PartitionPass> {
  void runOnOperation() override {
    RegisterAutogradOp registration = registrationOf(getOperation());
    if (registration && !registration.getBwd().empty())
      Partitioner(getOperation(), registration).run();
  }
};

} // namespace
} // namespace trace
