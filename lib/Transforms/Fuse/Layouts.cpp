#include "Layouts.h"
#include "../SinkToUses.h"

#include "trace/Dialect/Expr.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace trace {
namespace {

/// The strides that show the same memory with other sizes, if there are any.
std::optional<Sizes> reshapeStrides(const Sizes &from, const Sizes &strides, const Sizes &to) {
  if (product(from) == 0)
    return contiguousStrides(to);
  struct Run {
    Size length, stride;
  };
  SmallVector<Run> runs;
  for (auto [size, stride] : llvm::zip(from, strides)) {
    if (size == 1)
      continue;
    if (!runs.empty() && runs.back().stride == size * stride)
      runs.back() = {runs.back().length * size, stride};
    else
      runs.push_back({size, stride});
  }
  Sizes result(to.size(), 1);
  for (size_t dim = to.size(); dim-- > 0;) {
    if (to[dim] == 1)
      continue;
    const std::optional<Size> rest =
        runs.empty() ? std::nullopt : runs.back().length.dividedBy(to[dim]);
    if (!rest)
      return std::nullopt;
    result[dim] = runs.back().stride;
    runs.back() = {*rest, result[dim] * to[dim]};
    if (*rest == 1)
      runs.pop_back();
  }
  return result;
}

int64_t distinctElements(const Hints &hints, const Sizes &sizes, const Sizes &strides) {
  int64_t elements = 1;
  for (auto [size, stride] : llvm::zip(sizes, strides))
    if (stride != 0)
      elements = hints(Size(elements) * hints(size));
  return elements;
}

template <class Visit> void ifCall(Operation *op, Visit visit) {
  llvm::TypeSwitch<Operation *>(op).Case<LibraryCallOp, OpaqueCallOp>(
      [&](auto call) { visit(call.getInputStridesAttr(), call.getOutputStridesAttr()); });
}

} // namespace

bool isComputed(Operation *op) {
  return op && (op->hasTrait<Pointwise>() || isa<IotaOp, GatherOp, ReduceOp, PartialReduceOp>(op));
}

Layouts::Layouts(Block &block, ArrayRef<Entry> entries, ArrayRef<Exit> exits,
                 const FuseOptions &options)
    : hints(block.getParentOp()), options(options) {
  for (const Exit &exit : exits)
    if (exit.kind != Exit::Saved)
      wish(exit.use->get(), exit.strides);
  for (Operation &op : block) {
    ifCall(&op, [&](ArrayAttr inputs, ArrayAttr) {
      for (auto [index, input] : llvm::enumerate(op.getOperands()))
        wish(input, stridesOrContiguous(inputs, index, input.getType()));
    });
  }
  for (auto [argument, entry] : llvm::zip(block.getArguments(), entries))
    if (isTensor(argument.getType()))
      own(argument, entry.strides);
  for (Operation &op : llvm::make_early_inc_range(block))
    place(&op);
  placeExits(entries, exits);
  delayFinishing(block);
}

/// What follows a partial reduction needs a later kernel. Left where it is, it would come between
/// the ops that can share the rows.
void Layouts::delayFinishing(Block &block) const {
  llvm::DenseMap<Value, int64_t> limits;
  llvm::DenseSet<Operation *> finishing;
  for (Operation &op : block) {
    if (!isComputed(&op) && !op.hasTrait<ViewLike>())
      continue;
    const int64_t elements = hints.elements(op.getResult(0));
    if (isa<PartialReduceOp>(op)) {
      limits[op.getResult(0)] = elements;
    } else if (llvm::any_of(op.getOperands(),
                            [&](Value v) { return limits.lookup_or(v, -1) >= elements; })) {
      limits[op.getResult(0)] = elements;
      finishing.insert(&op);
    }
  }
  sinkToUses(block, std::move(finishing));
}

std::vector<unsigned> Layouts::orderOf(Value value) const {
  return memoryOrder(hints(sizesOf(value)), hints(of(value).strides));
}

bool Layouts::isBroadcast(Value value) const {
  return footprints.lookup(value) <= hints.elements(value) / 2;
}

void Layouts::own(Value value, Sizes strides) {
  footprints[value] = distinctElements(hints, sizesOf(value), strides);
  placements[value] = {value, std::move(strides), 0};
}

void Layouts::wish(Value value, const Sizes &strides) { wishes.try_emplace(value, strides); }

bool Layouts::hasStrides(Value value, const Sizes &strides) const {
  return llvm::all_of(llvm::zip(sizesOf(value), of(value).strides, strides), [](auto dim) {
    return std::get<0>(dim) == 1 || std::get<1>(dim) == std::get<2>(dim);
  });
}

Value Layouts::copy(OpOperand &use, std::optional<Sizes> strides) {
  OpBuilder builder(use.getOwner());
  // Next to its operand, the copy can join the kernel that computes it.
  if (Operation *producer = use.get().getDefiningOp())
    builder.setInsertionPointAfter(producer);
  const Value copied = CopyOp::create(builder, use.getOwner()->getLoc(), use.get());
  use.set(copied);
  if (strides)
    wish(copied, *strides);
  placeComputed(copied);
  return copied;
}

/// Like eager, a result follows the layout of its operands unless something asks for another.
void Layouts::placeComputed(Value value) {
  Value lead;
  for (Value operand : value.getDefiningOp()->getOperands())
    if (!lead || footprints.lookup(operand) > footprints.lookup(lead))
      lead = operand;
  const Sizes sizes = sizesOf(value);
  if (auto wished = wishes.find(value); wished != wishes.end())
    own(value, wished->second);
  else
    own(value, lead ? denseStrides(sizes, orderOf(lead)) : contiguousStrides(sizes));
  if (value.getDefiningOp()->hasTrait<Pointwise>() || !lead)
    footprints[value] = lead ? footprints.lookup(lead) : 0;
}

void Layouts::placeView(Operation *op) {
  const Value result = op->getResult(0);
  const Sizes from = sizesOf(op->getOperand(0)), to = sizesOf(result);
  if (isa<ReshapeOp>(op) && !reshapeStrides(from, of(op->getOperand(0)).strides, to))
    copy(op->getOpOperand(0), contiguousStrides(from));
  const Placement input = of(op->getOperand(0));
  Placement view = input;
  if (auto permute = dyn_cast<PermuteOp>(op)) {
    for (auto [stride, dim] : llvm::zip(view.strides, permute.getDims()))
      stride = input.strides[dim];
  } else if (auto slice = dyn_cast<SliceOp>(op)) {
    view.offset += slice.getStart() * input.strides[slice.getDim()];
    view.strides[slice.getDim()] *= int64_t(slice.getStep());
  } else if (isa<BroadcastOp>(op)) {
    for (auto [stride, before, after] : llvm::zip(view.strides, from, to))
      if (before != after)
        stride = 0;
  } else {
    view.strides = reshapeStrides(from, input.strides, to).value_or(contiguousStrides(to));
  }
  placements[result] = view;
  const int64_t footprint =
      std::min(footprints.lookup(op->getOperand(0)), distinctElements(hints, to, view.strides));
  footprints[result] = footprint;
}

/// Each piece is copied straight into its part of the result.
void Layouts::placeConcat(ConcatOp concat) {
  placeComputed(concat);
  Placement part = of(concat);
  for (OpOperand &piece : concat.getPiecesMutable()) {
    OpBuilder builder(concat);
    piece.set(CopyOp::create(builder, concat.getLoc(), piece.get()));
    placements[piece.get()] = part;
    part.offset += sizesOf(piece.get())[concat.getDim()] * part.strides[concat.getDim()];
  }
}

/// It updates its base in place, or a copy if anything else could see the base.
void Layouts::placeScatter(ScatterOp scatter) {
  const Value base = scatter.getBase();
  Operation *producer = base.getDefiningOp();
  if (base.hasOneUse() && (isa_and_present<MatmulOp, ScatterOp>(producer))) {
    placements[scatter] = Placement(of(base));
    footprints[scatter] = hints.elements(scatter);
    return;
  }
  placeComputed(scatter);
  OpBuilder builder(scatter);
  scatter.getBaseMutable().set(CopyOp::create(builder, scatter.getLoc(), base));
  placements[scatter.getBase()] = Placement(of(scatter));
}

void Layouts::placeMatmul(MatmulOp matmul) {
  const Sizes strides = contiguousStrides(sizesOf(matmul.getType()));
  if (const Value addend = matmul.getAddend();
      addend && !(addend.hasOneUse() && addend.getDefiningOp<MatmulOp>()))
    copy(matmul->getOpOperand(2), strides);
  own(matmul, strides);
}

void Layouts::placeCall(Operation *op, ArrayAttr inputs, ArrayAttr outputs) {
  for (OpOperand &input : op->getOpOperands()) {
    const Sizes strides =
        stridesOrContiguous(inputs, input.getOperandNumber(), input.get().getType());
    if (!hasStrides(input.get(), strides))
      copy(input, strides);
  }
  for (OpResult result : op->getResults())
    own(result, stridesOrContiguous(outputs, result.getResultNumber(), result.getType()));
}

/// How many workers should share a reduction of rows, or 0 if each column should have one.
int64_t Layouts::workersFor(const Size &rowCount, const Size &columnCount) const {
  constexpr int64_t fewRows = 64, leastPerWorker = 8, typicalRows = 1024, limit = 1 << 16;
  const bool total = columnCount == 1;
  // A size that changes may well grow past its hint.
  const int64_t rows = std::max(hints(rowCount), rowCount.asConstant() ? 0 : typicalRows);
  const int64_t columns = hints(columnCount);
  const int64_t shares = hints(Size(rows) * columns) / std::max<int64_t>(options.grain, 1);
  if (total ? shares < 2 : rows <= fewRows && columns > options.grain)
    return 0;
  // On a GPU, short rows make small workers, so it takes more to fill it. A total has large ones.
  constexpr int64_t shortestRow = 64;
  const int64_t most = total ? options.maxWorkers
                             : std::max(options.maxWorkers, options.maxWorkers * options.wideRow /
                                                                std::max(columns, shortestRow));
  const int64_t useful = std::min({shares, most, total ? shares : rows / leastPerWorker});
  // A worker adds its rows one after another, so too many of them would let the sum drift.
  const int64_t accurate = rows / (total ? 65536 : 512);
  return std::clamp<int64_t>(std::max(useful, accurate), 1, limit);
}

/// A reduction over the outer dimensions, or a long one over all, is summed row by row into an
/// accumulator for each worker. That reads memory in order, beside whatever else uses those rows.
bool Layouts::shareReduction(ReduceOp reduce) {
  const Sizes from = sizesOf(reduce.getInput()), to = sizesOf(reduce.getType());
  const std::vector<unsigned> order = orderOf(reduce.getInput());
  Size reducedSize = 1, keptSize = 1;
  for (unsigned dim : order) {
    if (from[dim] != to[dim] && keptSize != 1)
      return false;
    (from[dim] == to[dim] ? keptSize : reducedSize) *= from[dim];
  }
  const int64_t workers = workersFor(reducedSize, keptSize);
  if (workers == 0)
    return false;

  ImplicitLocOpBuilder builder(reduce.getLoc(), reduce);
  Sizes sizes = to, strides = denseStrides(to, order);
  sizes.insert(sizes.begin(), workers);
  strides.insert(strides.begin(), keptSize);
  Value value = PartialReduceOp::create(builder, tensorType(sizes, elementOf(reduce.getType())),
                                        reduce.getKind(), reduce.getInput());
  own(value, strides);
  if (workers > 1) {
    sizes.front() = 1;
    value = Expr(builder, value).reduce(reduce.getKind(), sizes).value();
    placeComputed(value);
  }
  value = Expr(builder, value).reshape(to).value();
  placeView(value.getDefiningOp());
  reduce.replaceAllUsesWith(value);
  wishes.erase(reduce);
  reduce.erase();
  return true;
}

void Layouts::place(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && shareReduction(reduce))
    return;
  if (isComputed(op) || isa<ScanOp, SeedOp>(op))
    placeComputed(op->getResult(0));
  else if (auto scatter = dyn_cast<ScatterOp>(op))
    placeScatter(scatter);
  else if (op->hasTrait<ViewLike>())
    placeView(op);
  else if (auto concat = dyn_cast<ConcatOp>(op))
    placeConcat(concat);
  else if (auto matmul = dyn_cast<MatmulOp>(op))
    placeMatmul(matmul);
  ifCall(op, [&](ArrayAttr inputs, ArrayAttr outputs) { placeCall(op, inputs, outputs); });
}

void Layouts::placeExits(ArrayRef<Entry> entries, ArrayRef<Exit> exits) {
  llvm::DenseMap<Value, const Exit *> owners;
  for (const Exit &exit : exits) {
    const Value value = exit.use->get();
    const Placement placement = of(value);
    const Exit *owner = owners.lookup(placement.buffer);
    if (exit.kind == Exit::Saved) {
      if (owner && !owner->mayBeSaved)
        copy(*exit.use);
      continue;
    }
    auto argument = dyn_cast<BlockArgument>(value);
    if (exit.kind == Exit::Gradient && ((argument && entries[argument.getArgNumber()].mayLeave) ||
                                        (owner && owner->use->get() == value)))
      continue;
    Operation *producer = placement.buffer.getDefiningOp();
    const bool coversBuffer =
        value == placement.buffer ||
        (placement.offset == 0 && product(sizesOf(value)) == product(sizesOf(placement.buffer)) &&
         hasStrides(value, hints.denseLike(sizesOf(value), placement.strides)));
    if (!producer || isa<OpaqueCallOp>(producer) || owner || !coversBuffer ||
        (exit.kind == Exit::Result && !hasStrides(value, exit.strides)))
      copy(*exit.use, exit.strides);
    owners[of(exit.use->get()).buffer] = &exit;
  }
}

} // namespace trace
