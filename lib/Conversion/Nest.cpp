#include "Nest.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace trace {

template <class Op, class... Flags> static Int apply(Int a, Value b, Flags... flags) {
  return {a.builder, a.builder->createOrFold<Op>(a.value, b, flags...)};
}

/// Saying that narrow indices do not wrap lets LLVM fold constants into addresses.
static arith::IntegerOverflowFlags overflowOf(Value value) {
  return value.getType().isInteger(32) ? arith::IntegerOverflowFlags::nsw
                                       : arith::IntegerOverflowFlags::none;
}

Int Int::operator+(Value b) const { return apply<arith::AddIOp>(*this, b, overflowOf(b)); }
Int Int::operator-(Value b) const { return apply<arith::SubIOp>(*this, b, overflowOf(b)); }
Int Int::operator*(Value b) const { return apply<arith::MulIOp>(*this, b, overflowOf(b)); }
Int Int::operator/(Value b) const { return apply<arith::DivUIOp>(*this, b); }
Int Int::operator%(Value b) const { return apply<arith::RemUIOp>(*this, b); }
Int Int::atMost(Value b) const { return apply<arith::MinSIOp>(*this, b); }

Value Int::isBelow(Value other) const {
  return builder->createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, value, other);
}

Value Int::equals(Value other) const {
  return builder->createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, value, other);
}

Int Int::wide() const {
  const Type i64 = builder->getI64Type();
  return {builder,
          value.getType() == i64 ? value : builder->createOrFold<arith::ExtSIOp>(i64, value)};
}

Int Indexer::number(int64_t value) const {
  return index(arith::ConstantIntOp::create(builder, value, bits));
}

Int Indexer::size(const Size &size) const {
  return size.fold([&](int64_t value) { return number(value); },
                   [&](unsigned symbol) { return index(symbols[symbol]); });
}

Nest::Nest(ImplicitLocOpBuilder &builder, const KernelModel &model, const Schedule &schedule,
           const KernelArguments &arguments)
    : Indexer{builder, schedule.indexBits, arguments.symbols}, model(model), op(model.op),
      schedule(schedule), arguments(arguments), lanes(builder, schedule.lanes, schedule.isGpu),
      alongBit(model.vectorLoop ? bit(*model.vectorLoop) : 0),
      vectorBit(schedule.lanes > 1 ? alongBit : 0), scopes{{0}}, positions(model.extents.size()),
      chunkStart(arguments.chunkStart), wide{builder, 64, arguments.symbols} {}

//===--- Scopes -----------------------------------------------------------===//

/// Builds `body` inside `block`, a new scope, and ends it with what the body returns.
void Nest::fill(Block *block, function_ref<Values()> body) {
  OpBuilder::InsertionGuard guard(builder);
  scopes.back().open = block->getParentOp();
  scopes.push_back({scopes.back().known});
  block->clear();
  builder.setInsertionPointToEnd(block);
  scf::YieldOp::create(builder, body());
  scopes.pop_back();
}

Nest::Values Nest::forLoop(Value begin, Value end, Value step, ValueRange carried,
                           function_ref<Values(Value, ValueRange)> body) {
  auto loop = scf::ForOp::create(builder, begin, end, step, carried);
  fill(loop.getBody(), [&] { return body(loop.getInductionVar(), loop.getRegionIterArgs()); });
  return loop.getResults();
}

Nest::Values Nest::ifThen(Value condition, ValueRange carried, Body body) {
  if (matchPattern(condition, m_Zero()))
    return carried;
  auto branch = scf::IfOp::create(builder, carried.getTypes(), condition, /*withElseRegion=*/true);
  fill(branch.thenBlock(), [&] { return body(carried); });
  fill(branch.elseBlock(), [&] { return Values(carried); });
  return branch.getResults();
}

void Nest::when(Value condition, function_ref<void()> body) {
  if (!condition)
    return body();
  ifThen(condition, {}, [&](ValueRange) { return body(), Values(); });
}

void Nest::enter(unsigned loop, Value position) {
  positions[loop] = position;
  scopes.back().known |= bit(loop);
}

void Nest::enterTile(Int start, Int end) {
  const unsigned loop = model.vectorLoop.value_or(0);
  const int64_t round = int64_t(schedule.threadsAlong) * schedule.lanes;
  const std::optional<int64_t> extent = model.extents[loop].asConstant();
  const Int first =
      start + index(arguments.thread) % number(schedule.threadsAlong) * number(schedule.lanes);
  tile.clear();
  for (int64_t offset = 0; offset < schedule.tile(); offset += round) {
    const Int position = first + number(offset);
    // Tiles start at multiples of their length, so only the last can be short.
    if (model.extents[loop].dividedBy(schedule.tile()) ||
        (extent && offset + round <= *extent % schedule.tile()))
      tile.push_back({position, {}});
    else
      tile.push_back({position.atMost(end - number(schedule.lanes)), position.isBelow(end)});
  }
  enter(loop, tile.front().position);
  inside = alongBit & model.columnMask ? Value() : tile.front().inside;
}

void Nest::forEachVector(function_ref<void()> body) {
  if (tile.empty() || !(alongBit & model.columnMask))
    return body();
  for (currentVector = 0; currentVector < tile.size(); ++currentVector) {
    positions[model.vectorLoop.value_or(0)] = tile[currentVector].position;
    inside = tile[currentVector].inside;
    body();
  }
  currentVector = 0;
  inside = {};
}

//===--- Values -----------------------------------------------------------===//

Lanes::Address Nest::addressOf(const Indexer &indexer, Value pointer, const Sizes &strides,
                               const Size &offset, bool isVector) {
  Int flat = indexer.size(offset);
  for (auto [stride, position] : llvm::zip(strides, positions))
    if (stride != 0)
      flat =
          flat + indexer.size(stride) * (indexer.bits == bits ? position : index(position).wide());
  if (!isVector)
    return {pointer, flat.wide()};
  return {pointer, flat.wide(), wide.size(strides[model.vectorLoop.value_or(0)]), mask};
}

Lanes::Address Nest::addressOf(AccessAttr access, bool isStore, bool isVector) {
  const Value buffer = arguments.buffers[(isStore ? op.getIns().size() : 0) + access.getBuffer()];
  Lanes::Address address =
      addressOf(*this, buffer, access.getStrides(), access.getOffset(), isVector);
  if (access.getPartial()) {
    const Sizes sizes = sizesOf(op.getOuts()[access.getBuffer()]);
    const Size slice = product(sizes).dividedBy(int64_t(op.getWorkers())).value_or(0);
    address.offset = index(address.offset) + wide.size(slice) * index(arguments.worker).wide();
  }
  return address;
}

Lanes::Address Nest::addressInBand(Value shared) {
  const Int row = index(positions[schedule.bandLoop.value_or(0)]) - bandStart;
  const Int column = index(positions[model.vectorLoop.value_or(0)]) - chunkStart;
  return {shared, row * number(bandPitch()) + column, vectorBit ? number(1) : Value()};
}

Lanes::Address Nest::displace(Lanes::Address address, Value count, const Size &stride) {
  if (isa<VectorType>(count.getType()))
    address.displacements = index(count) * lanes.broadcast(wide.size(stride));
  else
    address.offset = index(address.offset) + index(count) * wide.size(stride);
  address.mayBeUnaligned = !stride.dividedBy(schedule.lanes);
  return address;
}

Value Nest::compute(Value value, bool isVector) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    const AccessAttr access = model.accessOf(argument);
    const Value band = loadBands.lookup(access);
    const Value loaded =
        lanes.load(band ? addressInBand(band) : addressOf(access, /*isStore=*/false, isVector),
                   elementOf(value));
    return lanes.nansAreShort && loaded.getType().isFloat() ? lanes.withPlainNan(loaded) : loaded;
  }
  if (auto load = value.getDefiningOp<LoadAtOp>()) {
    if (lastStored && load->hasAttr("last_stored"))
      return lanes.load({lastStored, number(0)}, elementOf(value));
    const Value count = evaluate(load.getIndex());
    const AccessAttr access = model.accessOf(cast<BlockArgument>(load.getValue()));
    return lanes.load(
        displace(addressOf(access, /*isStore=*/false, isVector), count, load.getStride()),
        elementOf(value));
  }
  if (auto store = value.getDefiningOp<StoreAtOp>())
    return evaluate(store.getIndex()), evaluate(store.getValue());
  if (auto iota = value.getDefiningOp<IotaOp>()) {
    const Lanes::Address address = addressOf(wide, {}, iota.getSteps(), iota.getStart(), isVector);
    return lanes.ramp(address.offset, address.stride, elementOf(value));
  }
  auto afresh = [&] {
    auto generic = value.getDefiningOp<linalg::GenericOp>();
    return lanes.apply(
        generic, llvm::map_to_vector(generic.getInputs(), [&](Value v) { return evaluate(v); }));
  };
  auto found = caches.find(value);
  if (found == caches.end())
    return afresh();
  Cache &cache = found->second;
  const Int position = index(positions.back());
  const Lanes::Address slot{cache.pointer, cache.limit ? position.atMost(cache.limit) : position,
                            number(1)};
  if (cache.filledIn.value_or(sweep) == sweep) {
    cache.filledIn = sweep;
    const Value result = afresh();
    return lanes.store(slot, result), result;
  }
  const Value kept = lanes.load(slot, elementOf(value));
  if (!cache.limit)
    return kept;
  return ifThen((index(cache.limit) - number(1)).isBelow(position), kept,
                [&](ValueRange) { return Values{afresh()}; })
      .front();
}

Value Nest::evaluate(Value value) {
  const Mask needs = model.masks.lookup(value);
  const std::pair key(value, needs & alongBit ? currentVector : 0);
  Scope *scope = llvm::find_if(scopes, [&](const Scope &s) { return (needs & ~s.known) == 0; });
  if (const Value known = scope->values.lookup(key))
    return known;
  // The inner scopes are set aside, as computing a cached value opens one of its own.
  const OpBuilder::InsertionGuard guard(builder);
  Operation *open = scope->open;
  SmallVector<Scope, 4> inner(std::move_iterator(scope + 1), std::move_iterator(scopes.end()));
  scopes.pop_back_n(inner.size());
  if (!inner.empty())
    builder.setInsertionPoint(open);
  const Value result = compute(value, needs & vectorBit);
  scopes.back().values[key] = result;
  scopes.back().open = open;
  std::ranges::move(inner, std::back_inserter(scopes));
  return result;
}

Lanes::Address Nest::destinationOf(const KernelModel::Store &store, bool isVector) {
  if (const Value registers = accumulators.lookup(store.access))
    return {registers, number(int64_t(currentVector) * schedule.lanes),
            isVector ? number(1) : Value()};
  if (const Value band = storeBands.lookup(store.access))
    return addressInBand(band);
  const Lanes::Address address = addressOf(store.access, /*isStore=*/true, isVector);
  auto displaced = store.value.getDefiningOp<StoreAtOp>();
  return displaced ? displace(address, evaluate(displaced.getIndex()), displaced.getStride())
                   : address;
}

void Nest::emitStore(const KernelModel::Store &store, Value value, bool isVector) {
  // What an accumulator gathers past the end is never written out.
  when(accumulators.contains(store.access) ? Value() : inside, [&] {
    const Lanes::Address address = destinationOf(store, isVector);
    if (store.reduction)
      value = lanes.apply(store.reduction, {value, lanes.load(address, elementOf(store.value))});
    lanes.store(address, value);
    if (lastStored)
      lanes.store({lastStored, number(0)}, value);
  });
}

} // namespace trace
