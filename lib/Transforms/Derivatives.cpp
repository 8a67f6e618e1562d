// One rule for each primitive. At kinks, ties and infinities they follow eager's formulas.
#include "Derivatives.h"

#include "trace/Extension/Extension.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace trace {

namespace {

using Read = function_ref<Expr()>;

Expr pullBackMath(MathFunction function, const Expr &grad, Read x, Read y) {
  using std::numbers::ln2, std::numbers::ln10, std::numbers::inv_sqrtpi;
  switch (function) {
  case MathFunction::Tan:
    return grad * (1 + y() * y());
  case MathFunction::Asin:
    return grad * (1 - x() * x()).map<RsqrtOp>();
  case MathFunction::Acos:
    return grad * -(1 - x() * x()).map<RsqrtOp>();
  case MathFunction::Atan:
    return grad / (x() * x() + 1);
  case MathFunction::Sinh:
    return grad * x().math(MathFunction::Cosh);
  case MathFunction::Cosh:
    return grad * x().math(MathFunction::Sinh);
  case MathFunction::Asinh:
    return grad * (x() * x() + 1).map<RsqrtOp>();
  case MathFunction::Acosh:
    return grad * (x() * x() - 1).map<RsqrtOp>();
  case MathFunction::Atanh:
    return grad / (1 - x() * x());
  case MathFunction::Erfc:
    return -2 * inv_sqrtpi * (-(x() * x())).map<ExpOp>() * grad;
  case MathFunction::Exp2:
    return grad * y() * ln2;
  case MathFunction::Log2:
    return grad / (x() * ln2);
  case MathFunction::Log10:
    return grad / (x() * ln10);
  }
  llvm_unreachable("the verifier allows no other function");
}

/// For each element, the product of the others that it is reduced with. No zero is divided by.
Expr productOfOthers(const Expr &x, const Sizes &to) {
  Expr others = x.like(1.0), partial = x;
  for (unsigned dim = 0; dim < x.rank(); ++dim) {
    if (x.sizes()[dim] == to[dim])
      continue;
    auto ofEarlier = [&](const Expr &v) { return v.previous(dim, 1).runningProduct(dim); };
    others = others * ofEarlier(partial) * ofEarlier(partial.flip(dim)).flip(dim);
    partial = partial.reduce(ReduceKind::Prod, reduced(partial, dim));
  }
  return others;
}

Expr applyRule(Operation *op, unsigned operand, const Expr &grad,
               function_ref<Expr(Value)> forward) {
  const Value input = op->getOperand(operand);
  const bool first = operand == 0;
  // Reading a forward value saves it, so each is read only if the rule needs it.
  auto at = [&](unsigned index) { return forward(op->getOperand(index)); };
  auto x = [&] { return at(operand); };
  auto other = [&] { return at(1 - operand); };
  auto y = [&] { return forward(op->getResult(0)); };
  // A second derivative of zeros, as in eager, rather than none.
  auto flatIn = [](const Expr &variable, const Expr &value) {
    return value.zip<WithEdgeOp>(variable.map<TruncOp>());
  };
  auto shareTies = [&](const Expr &loses) {
    return loses.select(grad.like(0.0), (x() == other()).select(grad * 0.5, grad));
  };

  return llvm::TypeSwitch<Operation *, Expr>(op)
      .Case<AddOp, CopyOp, WithEdgeOp>([&](auto) { return grad; })
      .Case<FloorOp, CeilOp, TruncOp, RoundOp>([&](auto) { return grad.like(0.0); })
      .Case([&](SubOp) { return first ? grad : -grad; })
      .Case([&](NegOp) { return -grad; })
      .Case([&](MulOp) { return grad * other(); })
      .Case([&](DivOp) { return first ? grad / other() : -grad * (other() / x() / x()); })
      .Case([&](MathOp math) { return pullBackMath(math.getFunction(), grad, x, y); })
      .Case([&](Atan2Op) {
        const Expr square = at(0) * at(0) + at(1) * at(1);
        return grad * (first ? at(1) : -at(0)) * masked(1 / square, square != 0);
      })
      .Case([&](CopySignOp) { return first ? grad * masked(y() / x(), x() != 0) : grad.like(0.0); })
      .Case([&](RemOp) { return first ? grad : -grad * (other() / x()).map<TruncOp>(); })
      .Case([&](GatherOp gather) {
        const Expr zeros = grad.scalar(0).expand(sizesOf(input));
        return zeros.scatter(at(1), grad, gather.getDim(), ReduceKind::Sum);
      })
      .Case([&](ScatterOp scatter) {
        if (scatter.getKind().value_or(ReduceKind::Sum) != ReduceKind::Sum)
          throw BadFormula("of the scatters that combine, only a sum has a derivative");
        if (!first)
          return grad.gather(at(1), scatter.getDim());
        return scatter.getKind() ? grad : grad.scatter(at(1), grad.like(Size(0)), scatter.getDim());
      })
      .Case([&](ScanOp scan) {
        if (scan.getKind() != ReduceKind::Sum)
          throw BadFormula("of the scans, only a sum has a derivative");
        const unsigned dim = scan.getDim();
        const Expr decay = scan.getDecay() ? at(1).flip(dim).previous(dim, 0) : Expr();
        const Expr total = grad.flip(dim).scan(ReduceKind::Sum, dim, decay.value()).flip(dim);
        return first ? total : total * y().previous(dim, 0);
      })
      .Case([&](AbsOp) { return grad * flatIn(x(), sign(x())); })
      .Case([&](ReluOp) { return (y() <= 0).select(flatIn(y(), grad.like(0.0)), grad); })
      .Case([&](ExpOp) { return grad * y(); })
      .Case([&](Expm1Op) { return grad * (y() + 1); })
      .Case([&](LogOp) { return grad / x(); })
      .Case([&](Log1pOp) { return grad / (x() + 1); })
      .Case([&](SqrtOp) { return grad / (2 * y()); })
      .Case([&](RsqrtOp) { return -0.5 * grad * (y() * y() * y()); })
      .Case([&](SinOp) { return grad * x().map<CosOp>(); })
      .Case([&](CosOp) { return grad * -x().map<SinOp>(); })
      .Case([&](TanhOp) { return grad * (1 - y() * y()); })
      .Case([&](SigmoidOp) { return grad * (1 - y()) * y(); })
      .Case(
          [&](ErfOp) { return 2 * std::numbers::inv_sqrtpi * (-(x() * x())).map<ExpOp>() * grad; })
      .Case([&](PowOp) {
        const Expr base = at(0), exponent = at(1);
        if (first)
          return masked(grad * (exponent * base.zip<PowOp>(exponent - 1)), exponent != 0);
        return grad *
               ((base == 0) & (exponent >= 0)).select(grad.like(0.0), y() * base.map<LogOp>());
      })
      .Case([&](MaximumOp) { return shareTies(x() < other()); })
      .Case([&](MinimumOp) { return shareTies(x() > other()); })
      .Case([&](SelectOp) {
        return operand == 1 ? masked(grad, at(0)) : at(0).select(grad.like(0.0), grad);
      })
      .Case([&](CastOp) { return grad.cast(elementOf(input)); })
      .Case([&](BroadcastOp) { return grad.sumTo(sizesOf(input)); })
      .Case([&](ReshapeOp) { return grad.reshape(sizesOf(input)); })
      .Case([&](PermuteOp permute) {
        return grad.permute(invertPermutationVector(permute.getDims()));
      })
      .Case([&](SliceOp slice) {
        return grad.like(Size(0))
            .expand(sizesOf(input))
            .replaceSlice(grad, slice.getDim(), slice.getStart(), int64_t(slice.getStep()));
      })
      .Case([&](ReduceOp reduce) {
        if (reduce.getKind() == ReduceKind::Sum)
          return grad.expand(sizesOf(input));
        if (reduce.getKind() == ReduceKind::Prod)
          return (grad.widen() * productOfOthers(x().widen(), grad.sizes())).cast(grad.element());
        const Expr ties = (x() == y()).cast(computeType(grad.element()));
        return (grad.widen() / ties.sumTo(grad.sizes()) * ties).cast(grad.element());
      })
      .Case([&](MatmulOp) {
        if (operand == 2)
          return grad;
        const Expr transposed = other().transpose(grad.rank() - 2, grad.rank() - 1);
        return first ? grad.matmul(transposed) : transposed.matmul(grad);
      })
      .Case(
          [&](ExtensionOpInterface own) { return pullBackExtension(own, operand, grad, forward); })
      .Default([&](Operation *) -> Expr {
        throw BadFormula("'" + op->getName().getStringRef() + "' has no derivative");
      });
}

} // namespace

Expr pullBack(Operation *op, unsigned operand, const Expr &grad,
              function_ref<Expr(Value)> forward) {
  if (!isHalf(grad.element()) ||
      !isa<ExpOp, Expm1Op, SqrtOp, RsqrtOp, TanhOp, SigmoidOp, MathOp>(op))
    return applyRule(op, operand, grad, forward);
  // As in eager, these read their rounded result, and round once.
  auto wide = [&](Value value) { return forward(value).widen(); };
  return applyRule(op, operand, grad.widen(), wide).cast(grad.element());
}

} // namespace trace
