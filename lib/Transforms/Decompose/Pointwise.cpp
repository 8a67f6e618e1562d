#include "Table.h"

#include <numbers>

using namespace mlir;

namespace trace {
namespace {

/// An operand times `alpha`, as add and sub take it.
Expr scaled(Call call, unsigned operand, unsigned alpha) {
  return call.literal(alpha) == 1 ? call[operand] : call[operand] * call[alpha];
}

Expr truth(Call call, unsigned index) {
  return call.as(index, IntegerType::get(call.element().getContext(), 1));
}

Expr power(Call call) {
  const Expr x = call[0];
  const std::optional<double> exponent = call.literal(1);
  if (exponent == 1)
    return x;
  if (exponent == 2)
    return x * x;
  if (exponent == 3)
    return x * x * x;
  if (exponent == 0.5)
    return x.map<SqrtOp>().map<CopyOp>(); // unlike sqrt's, its gradient does not read the result
  if (exponent == -0.5)
    return x.map<RsqrtOp>().map<CopyOp>();
  if (exponent == -1)
    return 1 / x;
  return x.zip<PowOp>(call[1]);
}

Expr gelu(Call call) {
  using std::numbers::sqrt2, std::numbers::inv_sqrtpi;
  const Expr x = call[0];
  if (call.string(1) == "tanh")
    return 0.5 * x * (1 + (sqrt2 * inv_sqrtpi * (x + 0.044715 * (x * x * x))).map<TanhOp>());
  return 0.5 * x * (1 + (x * (1 / sqrt2)).map<ErfOp>());
}

Expr clamp(Call call) {
  const Expr low = call.isNone(1) ? call[0] : call[0].zip<MaximumOp>(call[1]);
  return call.isNone(2) ? low : low.zip<MinimumOp>(call[2]);
}

/// Whether a remainder has to move by one divisor, to take the divisor's sign.
Expr crossesZero(const Expr &rest, const Expr &divisor) {
  return (rest != 0) & ((rest < 0) != (divisor < 0));
}

Expr remainder(Call call) {
  const Expr rest = call[0].zip<RemOp>(call[1]);
  return crossesZero(rest, call[1]).select(rest + call[1], rest);
}

Expr floorDivide(Call call) {
  const Expr a = call[0], b = call[1], rest = a.zip<RemOp>(b);
  const Expr step = crossesZero(rest, b).cast(a.element());
  if (!a.element().isFloat())
    return a.zip<QuotOp>(b) - step;
  // As in Python: `floor(a / b)` would round twice.
  const Expr near = (a - rest) / b - step, down = near.map<FloorOp>();
  const Expr whole = (near - down > 0.5).select(down + 1, down);
  return (b == 0).select(a / b, (near == 0).select(near.zip<CopySignOp>(a / b), whole));
}

Expr divide(Call call) {
  if (call.isNone(2))
    return call[0] / call[1];
  if (call.string(2) == "floor")
    return floorDivide(call);
  return call.element().isFloat() ? (call[0] / call[1]).map<TruncOp>()
                                  : call[0].zip<QuotOp>(call[1]);
}

Expr lerp(Call call) {
  const Expr start = call[0], end = call[1], weight = call[2];
  const Expr isNear = weight.map<AbsOp>() < 0.5;
  return isNear.select(weight, weight - 1) * (end - start) + isNear.select(start, end);
}

/// Its gradient is zeros, rather than none.
Expr signum(Call call) {
  const Expr x = call[0];
  return x.element().isFloat() ? sign(x).zip<WithEdgeOp>(x.map<TruncOp>()) : sign(x);
}

Expr reciprocal(Call call) {
  return call.as(0, call.element())
      .withRule([](const Expr &x) { return 1 / x.widen(); },
                [](const Expr &y, const Expr &grad) { return -grad * (y * y); });
}

/// For a function whose gradient reads its result, which must then be the rounded one.
template <class Op> Expr rounded(Call call) { return call.as(0, call.element()).map<Op>(); }
template <class Op> Expr unary(Call call) { return call[0].map<Op>(); }
template <class Op> Expr binary(Call call) { return call[0].zip<Op>(call[1]); }
template <class Op> Expr logical(Call call) { return truth(call, 0).zip<Op>(truth(call, 1)); }
template <class Op> Expr rounding(Call call) {
  return call.element().isFloat() ? unary<Op>(call) : call[0];
}

void addArithmetic(DecompositionTable &table) {
  constexpr unsigned floatOnly = Decomposition::FloatOnly, forwardOnly = Decomposition::ForwardOnly;
  table.add("add.Tensor add.Scalar", [](Call c) { return c[0] + scaled(c, 1, 2); });
  table.add("sub.Tensor sub.Scalar", [](Call c) { return c[0] - scaled(c, 1, 2); });
  table.add("rsub.Tensor rsub.Scalar", [](Call c) { return c[1] - scaled(c, 0, 2); });
  table.add("mul.Tensor mul.Scalar", binary<MulOp>);
  table.add("div.Tensor div.Scalar", binary<DivOp>, floatOnly);
  table.add("reciprocal", reciprocal, floatOnly);
  table.add("div.Tensor_mode div.Scalar_mode", divide, forwardOnly);
  table.add("floor_divide floor_divide.Scalar", floorDivide, forwardOnly);
  table.add("fmod.Tensor fmod.Scalar", binary<RemOp>);
  table.add("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", remainder, forwardOnly);
  table.add("copysign.Tensor copysign.Scalar", binary<CopySignOp>, floatOnly);
  table.add("lerp.Scalar lerp.Tensor", lerp, floatOnly);
  table.add("addcmul", [](Call c) { return c[0] + c[3] * c[1] * c[2]; });
  table.add("addcdiv", [](Call c) { return c[0] + c[3] * c[1] / c[2]; }, floatOnly);
  table.add("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", power, floatOnly);
  table.add("maximum", binary<MaximumOp>);
  table.add("minimum", binary<MinimumOp>);
  table.add("clamp clamp.Tensor", clamp, forwardOnly);
  table.add("clamp_min clamp_min.Tensor", binary<MaximumOp>, forwardOnly);
  table.add("clamp_max clamp_max.Tensor", binary<MinimumOp>, forwardOnly);
  table.add("neg", unary<NegOp>);
  table.add("abs", unary<AbsOp>);
  // Exact in any type, so the result that eager saves is the one that the backward reads.
  table.add("relu", [](Call c) { return c.tensor().map<ReluOp>(); });
  table.add("sign sgn", signum);
  table.add("floor", rounding<FloorOp>);
  table.add("ceil", rounding<CeilOp>);
  table.add("trunc", rounding<TruncOp>);
  table.add("round", rounding<RoundOp>);
}

void addFunctions(DecompositionTable &table) {
  constexpr unsigned floatOnly = Decomposition::FloatOnly;
  table.add("exp", rounded<ExpOp>, floatOnly);
  table.add("expm1", rounded<Expm1Op>, floatOnly);
  table.add("log", unary<LogOp>, floatOnly);
  table.add("log1p", unary<Log1pOp>, floatOnly);
  table.add("sqrt", rounded<SqrtOp>, floatOnly);
  table.add("rsqrt", rounded<RsqrtOp>, floatOnly);
  table.add("sin", unary<SinOp>, floatOnly);
  table.add("cos", unary<CosOp>, floatOnly);
  table.add("tanh", rounded<TanhOp>, floatOnly);
  table.add("erf", unary<ErfOp>, floatOnly);
  table.add("sigmoid", rounded<SigmoidOp>, floatOnly);
  table.add("silu", [](Call c) { return c[0] * unary<SigmoidOp>(c); }, floatOnly);
  table.add("gelu", gelu, floatOnly);
  table.add("atan2", binary<Atan2Op>, floatOnly);
  for (unsigned code = 0; code <= getMaxEnumValForMathFunction(); ++code) {
    const auto function = MathFunction(code);
    table.add(
        stringifyEnum(function), [function](Call c) { return c.as(0, c.element()).math(function); },
        floatOnly);
  }
}

void addLogic(DecompositionTable &table) {
  for (unsigned code = 0; code <= getMaxEnumValForPredicate(); ++code) {
    const auto predicate = Predicate(code);
    const StringRef name = stringifyPredicate(predicate);
    table.add((name + ".Tensor " + name + ".Scalar").str(), [predicate](Call c) {
      const Type common = c.commonType(0, 1);
      return c.as(0, common).compare(predicate, c.as(1, common));
    });
  }
  table.add("isnan", [](Call c) { return c.tensor() != c.tensor(); });
  table.add("logical_and", logical<AndOp>);
  table.add("logical_or", logical<OrOp>);
  table.add("logical_xor", logical<XorOp>);
  table.add("logical_not", [](Call c) { return c.tensor() == 0; });
  table.add("bitwise_and.Tensor bitwise_and.Scalar", binary<AndOp>);
  table.add("bitwise_or.Tensor bitwise_or.Scalar", binary<OrOp>);
  table.add("bitwise_xor.Tensor bitwise_xor.Scalar", binary<XorOp>);
  table.add("bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor "
            "__lshift__.Scalar",
            binary<ShlOp>);
  table.add("bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor "
            "__rshift__.Scalar",
            binary<ShrOp>);
  table.add("bitwise_not", [](Call c) { return c[0].zip<XorOp>(c[0].like(Size(-1))); });
  table.add("where.self",
            [](Call c) { return truth(c, 0).select(c.as(1, c.element()), c.as(2, c.element())); });
  table.add("masked_fill.Scalar masked_fill.Tensor",
            [](Call c) { return truth(c, 1).select(c.as(2, c.element()), c.tensor()); });
}

} // namespace

void addPointwise(DecompositionTable &table) {
  addArithmetic(table);
  addFunctions(table);
  addLogic(table);
}

} // namespace trace
