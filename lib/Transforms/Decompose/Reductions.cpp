// Reductions, scans and products.
#include "Table.h"

#include <cmath>

using namespace mlir;

namespace trace {

Expr count(const Expr &x, const Sizes &to) {
  Size elements = 1;
  for (auto [from, kept] : llvm::zip(x.sizes(), to))
    if (kept == 1)
      elements *= from;
  return x.like(elements);
}

Expr narrowPositions(Call call, const Expr &x, unsigned dim) {
  const bool isShort = x.sizes()[dim].asConstant().value_or(INT64_MAX) <= INT32_MAX;
  return x.positions(dim, call.integerType(isShort ? 32 : 64));
}

namespace {

template <ReduceKind Kind> Expr reduceAll(Call call) {
  return call[0].reduce(Kind, reduced(call.tensor(), {})).reshape(call.sizes());
}

template <ReduceKind Kind> Expr reduceDims(Call call) {
  return call[0].reduce(Kind, reducedByArgument(call, 1)).reshape(call.sizes());
}

/// The gradient is shared among the elements that equal the extreme, so a NaN's is NaN. That holds
/// for the extreme of one element too, which takes no reduction.
template <ReduceKind Kind> Expr extremeOverDims(Call call) {
  const Expr x = call[0];
  if (!x.element().isFloat() || reducedByArgument(call, 1) != x.sizes())
    return reduceDims<Kind>(call);
  const Expr share = (x == x.map<DetachOp>()).select(x.like(1.0), x.like(NAN));
  return x.zip<WithEdgeOp>(x * share).reshape(call.sizes());
}

template <ReduceKind Kind, bool HasDims> Expr reduceTruth(Call call) {
  const Sizes to = HasDims ? reducedByArgument(call, 1) : reduced(call.tensor(), {});
  return (call.tensor() != 0).reduce(Kind, to).reshape(call.sizes());
}

Expr variance(Call call) {
  const Expr x = call[0];
  const Sizes to = reducedByArgument(call, 1);
  const Expr centered = x - mean(x, to);
  const Expr freedom = count(x, to) - (call.isNone(2) ? x.like(Size(1)) : call[2]);
  return mean(centered * centered, to, freedom.zip<MaximumOp>(freedom.like(0.0)))
      .reshape(call.sizes());
}

/// `x` and the dimension that argument 1 names. With none, or with rank 0, `x` becomes a vector.
std::pair<Expr, unsigned> withAxis(Call call, const Expr &x) {
  if (call.isNone(1) || x.rank() == 0)
    return {x.reshape({product(x.sizes())}), 0};
  return {x, call.axis(1)};
}

/// The extremes along a dimension, and where each first is. That element gets all the gradient.
SmallVector<Expr> firstExtreme(Call call, ReduceKind kind) {
  const auto [x, dim] = withAxis(call, call.tensor().widen());
  const Sizes to = reduced(x, dim);
  const Expr extreme = x.reduce(kind, to), position = narrowPositions(call, x, dim);
  const Expr first = ((x == extreme) | x.compare(Predicate::Ne, x))
                         .select(position, position.like(x.sizes()[dim]))
                         .reduce(ReduceKind::Min, to);
  const Expr value = x.element().isFloat()
                         ? extreme.zip<WithEdgeOp>(sum(masked(x, position == first), to))
                         : extreme;
  return {value.reshape(call.sizes()), first.reshape(call.sizes())};
}

/// Eager keeps a running sum or product of `f32` in `f64`.
std::pair<Expr, unsigned> scanned(Call call) {
  const Type element = call.element();
  return withAxis(call,
                  element.isF32() ? call[0].cast(Float64Type::get(element.getContext())) : call[0]);
}

/// The running extremes, and where each last is.
SmallVector<Expr> runningExtreme(Call call, ReduceKind kind) {
  const auto [x, dim] = withAxis(call, call.tensor());
  const Expr isRecord = (x == x.scan(kind, dim)) | x.compare(Predicate::Ne, x);
  const Expr last =
      masked(x.positions(dim, call.integerType(64)), isRecord).scan(ReduceKind::Max, dim);
  return {x.gather(last, dim).reshape(call.sizes()), last.reshape(call.sizes())};
}

/// The same product, whose second derivative goes through its hooks unless it has a zero, as in
/// eager. Its gradient is divided by the product before them, and multiplied by the one after.
Expr throughHooks(Call call, const Expr &product) {
  if (!call.isHooked() || call.tensor().rank() == 0)
    return product;
  auto one = [](const Expr &y) {
    const Expr size = y.map<AbsOp>();
    const Expr divides = ((size > 0) & (size < INFINITY)).reduce(ReduceKind::Min, reduced(y, {}));
    const Expr safe = divides.select(y, y.like(1.0));
    return y.like(1.0).zip<WithEdgeOp>(safe / safe.map<DetachOp>());
  };
  auto copy = [](const Expr &x) { return x.map<CopyOp>(); };
  return product.cast(call.element())
      .withRule(copy, [&](const Expr &y, const Expr &grad) { return grad / one(y); })
      .withRule(copy, [&](const Expr &y, const Expr &grad) { return grad * one(y); });
}

Expr runningProduct(Call call) {
  const auto [x, dim] = scanned(call);
  // As in eager, the gradient for one step does not read the result.
  if (x.sizes()[dim] == 1)
    return x.map<CopyOp>().reshape(call.sizes());
  return throughHooks(call, x.runningProduct(dim).reshape(call.sizes()));
}

Expr addmm(Call call) {
  Expr product = call.tensor(1).matmul(call.tensor(2)).widen();
  if (call.literal(4) != 1)
    product = product * call[4];
  // With beta = 0 a NaN in the bias is ignored, but the bias still gets a gradient.
  if (call.literal(3) == 0)
    return product + masked(call[0], call[3] != 0);
  return product + (call.literal(3) == 1 ? call[0] : call[0] * call[3]);
}

} // namespace

void addReductions(DecompositionTable &table) {
  constexpr unsigned floatOnly = Decomposition::FloatOnly, forwardOnly = Decomposition::ForwardOnly;
  table.add("sum", reduceAll<ReduceKind::Sum>);
  table.add("prod", [](Call c) { return throughHooks(c, reduceAll<ReduceKind::Prod>(c)); });
  table.add("max", reduceAll<ReduceKind::Max>, forwardOnly);
  table.add("min", reduceAll<ReduceKind::Min>, forwardOnly);
  table.add("sum.dim_IntList", reduceDims<ReduceKind::Sum>);
  table.add("prod.dim_int",
            [](Call c) { return throughHooks(c, reduceDims<ReduceKind::Prod>(c)); });
  table.add("amax", extremeOverDims<ReduceKind::Max>);
  table.add("amin", extremeOverDims<ReduceKind::Min>);
  table.add("any", reduceTruth<ReduceKind::Max, false>);
  table.add("all", reduceTruth<ReduceKind::Min, false>);
  table.add("any.dim", reduceTruth<ReduceKind::Max, true>);
  table.add("all.dim", reduceTruth<ReduceKind::Min, true>);
  table.add("mean", [](Call c) { return mean(c[0], reduced(c[0], {})).reshape({}); }, floatOnly);
  table.add(
      "mean.dim", [](Call c) { return mean(c[0], reducedByArgument(c, 1)).reshape(c.sizes()); },
      floatOnly);
  table.add("var.correction", variance, floatOnly);
  for (const ReduceKind kind : {ReduceKind::Max, ReduceKind::Min}) {
    const std::string name = stringifyEnum(kind).str();
    table.add(name + ".dim", [kind](Call c) { return firstExtreme(c, kind); });
    table.add("arg" + name, [kind](Call c) { return firstExtreme(c, kind).back(); });
    table.add("cum" + name, [kind](Call c) { return runningExtreme(c, kind); });
  }
  table.add("cumsum", [](Call c) {
    const auto [x, dim] = scanned(c);
    return x.scan(ReduceKind::Sum, dim).reshape(c.sizes());
  });
  table.add("cumprod", runningProduct);
  table.add("mm bmm", [](Call c) { return c.tensor(0).matmul(c.tensor(1)); });
  table.add("addmm baddbmm", addmm);
  table.add("_assert_async.msg", [](Call c) {
    (c.tensor() != 0).require(c.string(1));
    return SmallVector<Expr>();
  });
}

} // namespace trace
