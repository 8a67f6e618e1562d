#include "trace/Dialect/Expr.h"
#include "trace/Transforms/Backward.h"
#include "trace/Transforms/Passes.h"

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_SPECIALIZEBACKWARD
#include "trace/Transforms/Passes.h.inc"

namespace {

using Need = BackwardRequest::Need;

class Specializer {
public:
  Specializer(Block &block, unsigned savedCount, const BackwardRequest &request)
      : block(block), savedCount(savedCount), request(request),
        builder(block.getTerminator()->getLoc(), block.getTerminator()),
        inputCount(request.targets.size() - request.delivered.size()),
        gradients(request.targets.size()) {}

  std::vector<bool> run() {
    for (auto [source, cotangent] : llvm::enumerate(block.getArguments().drop_front(savedCount))) {
      if (!request.sources[source])
        absent.insert(cotangent);
      if (source < request.delivered.size())
        firstOrder.insert(cotangent);
    }
    for (Operation &op : block.without_terminator())
      resolve(&op);

    Operation *terminator = block.getTerminator();
    llvm::copy(terminator->getOperands(), gradients.begin());
    builder.setInsertionPoint(terminator);
    const Value none = NoneOp::create(builder);
    for (auto [gradient, need] : llvm::zip(gradients, request.targets))
      if (need != Need::Now || !gradient || absent.contains(gradient))
        gradient = none;
    terminator->setOperands(gradients);
    return removeUnrun();
  }

private:
  bool isPresent(Value value) const { return !absent.contains(value); }

  Value sumPresent(ValueRange terms) {
    Value sum;
    for (Value term : terms)
      if (isPresent(term))
        sum = sum ? AddOp::create(builder, sum, term) : term;
    return sum;
  }

  Value resolveGate(GateOp gate) {
    const auto feeds = gate.getFeeds();
    auto isNeeded = [&](int64_t target) { return request.targets[target] != Need::None; };
    const bool runs =
        llvm::any_of(gate.getCotangents(), [&](Value value) { return isPresent(value); }) ||
        llvm::any_of(gate.getReachedFrom().value_or(ArrayRef<int64_t>()),
                     [&](int64_t source) { return request.reached[source]; });
    if (!runs || (feeds && llvm::none_of(*feeds, isNeeded)))
      return {};
    return isPresent(gate.getValue()) ? gate.getValue()
                                      : Expr::full(builder, gate.getType(), 0).value();
  }

  Value resolveJunction(JunctionOp junction) {
    gradients[inputCount + junction.getOutput()] = junction.getInside();
    if (request.delivered[junction.getOutput()])
      return sumPresent(junction.getOutside());
    return sumPresent(junction.getOperands());
  }

  void resolve(Operation *op) {
    builder.setLoc(op->getLoc());
    builder.setInsertionPoint(op);
    const bool isFirstOrder =
        llvm::any_of(op->getOperands(), [&](Value value) { return firstOrder.contains(value); });
    if (isFirstOrder)
      firstOrder.insert_range(op->getResults());

    Value replacement;
    if (auto sum = dyn_cast<AccumulateOp>(op))
      replacement = sumPresent(sum.getTerms());
    else if (auto gate = dyn_cast<GateOp>(op))
      replacement = resolveGate(gate);
    else if (auto junction = dyn_cast<JunctionOp>(op))
      replacement = resolveJunction(junction);
    else if (isa<ReentryOp>(op) && !request.differentiable)
      replacement = op->getOperand(0);
    else if (llvm::all_of(op->getOperands(), [&](Value value) { return isPresent(value); }))
      return;

    resolved.insert(op);
    if (!replacement)
      return absent.insert_range(op->getResults());
    op->getResult(0).replaceAllUsesWith(replacement);
    if (isFirstOrder)
      firstOrder.insert(replacement);
  }

  std::vector<bool> removeUnrun() {
    // What the ops that do not run now would read, if a later run of the engine reached them.
    llvm::DenseSet<Value> stillNeeded;
    for (Operation &op : llvm::make_early_inc_range(llvm::drop_begin(llvm::reverse(block)))) {
      const bool effectRuns = request.last && op.getNumOperands() > 0 && hasVisibleEffect(&op);
      const bool runs = !resolved.contains(&op) && (effectRuns || !op.use_empty());
      auto isFirstOrder = [&](Value value) { return firstOrder.contains(value); };
      if ((!runs && !isa<GateOp>(op) && llvm::any_of(op.getOperands(), isFirstOrder)) ||
          llvm::any_of(op.getResults(), [&](Value value) { return stillNeeded.contains(value); }))
        stillNeeded.insert_range(
            llvm::make_filter_range(op.getOperands(), std::not_fn(isFirstOrder)));
      if (!runs)
        op.erase();
    }
    std::vector<bool> spent;
    for (Value saved : block.getArguments().take_front(savedCount))
      spent.push_back(!stillNeeded.contains(saved));
    return spent;
  }

  Block &block;
  unsigned savedCount;
  const BackwardRequest &request;
  ImplicitLocOpBuilder builder;
  size_t inputCount;
  SmallVector<Value> gradients;
  llvm::DenseSet<Value> absent, firstOrder;
  llvm::DenseSet<Operation *> resolved;
};

struct SpecializeBackwardPass : impl::SpecializeBackwardBase<SpecializeBackwardPass> {
  using SpecializeBackwardBase::SpecializeBackwardBase;

  void runOnOperation() override {
    RegisterAutogradOp registration = registrationOf(getOperation());
    if (registration && failed(specializeInPlace(registration, absent, unwanted)))
      signalPassFailure();
  }
};

} // namespace

std::vector<bool> specializeBackward(Block &block, unsigned savedCount,
                                     const BackwardRequest &request) {
  return Specializer(block, savedCount, request).run();
}

LogicalResult specializeInPlace(RegisterAutogradOp registration, ArrayRef<unsigned> absent,
                                ArrayRef<unsigned> unwanted) {
  if (registration.getBwd().empty())
    return success();
  Block &block = registration.getBwd().front();
  const unsigned saved = registration.getSaved().size(), inputs = registration.getInputs().size(),
                 outputs = registration.getNumResults();
  BackwardRequest request;
  request.sources.resize(block.getNumArguments() - saved);
  request.delivered.resize(outputs);
  request.reached.resize(request.sources.size());
  SmallVector<unsigned> reached;
  for (unsigned output = 0; output < outputs; ++output) {
    if (!llvm::is_contained(absent, output)) {
      request.sources[output].emplace();
      reached.push_back(output);
    }
  }
  while (!reached.empty()) {
    const unsigned output = reached.pop_back_val();
    if (request.reached[output])
      continue;
    request.reached[output] = true;
    for (unsigned target : targetsOf(registration, output))
      if (target >= inputs)
        reached.push_back(target - inputs);
  }
  for (unsigned input = 0; input < inputs; ++input)
    request.targets.push_back(llvm::is_contained(unwanted, input) ? Need::None : Need::Now);
  request.targets.resize(inputs + outputs, Need::Passing);

  specializeBackward(block, saved, request);
  block.getTerminator()->eraseOperands(inputs, outputs);
  block.eraseArguments(saved + outputs, request.sources.size() - outputs);
  if (registration.getReaches()) {
    Builder builder(registration.getContext());
    SmallVector<Attribute> reaches;
    for (unsigned output = 0; output < outputs; ++output)
      reaches.push_back(builder.getDenseI64ArrayAttr(
          llvm::to_vector_of<int64_t>(targetsOf(registration, output))));
    registration.setReachesAttr(builder.getArrayAttr(reaches));
  }
  registration.removeBundlesAttr();
  return functionalizeRegion(block, saved);
}

} // namespace trace
