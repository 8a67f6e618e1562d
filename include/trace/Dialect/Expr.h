// Builds primitives from formulas. Decompositions and derivatives are written with it.
#pragma once

#include "trace/Dialect/Ops.h"

#include <stdexcept>

namespace trace {

/// A formula whose sizes or arguments do not fit. Passes turn it into a diagnostic.
struct BadFormula : std::runtime_error {
  explicit BadFormula(const llvm::Twine &message) : std::runtime_error(message.str()) {}
};

/// A tensor value, and the place where ops on it are built. Operands broadcast as in PyTorch,
/// and a number takes the type of the other operand.
class Expr {
public:
  Expr() = default;
  Expr(mlir::ImplicitLocOpBuilder &builder, mlir::Value value) : builder(&builder), held(value) {}

  static Expr full(mlir::ImplicitLocOpBuilder &builder, mlir::Type type, double number);
  /// A symbolic size as a tensor of rank 0.
  static Expr ofSize(mlir::ImplicitLocOpBuilder &builder, const Size &size, mlir::Type element);
  static Expr concat(llvm::ArrayRef<Expr> pieces, unsigned dim);

  mlir::Value value() const { return held; }
  explicit operator bool() const { return bool(held); }
  Sizes sizes() const { return sizesOf(held); }
  unsigned rank() const { return llvm::cast<mlir::RankedTensorType>(held.getType()).getRank(); }
  mlir::Type element() const { return elementOf(held); }

  Expr like(double number) const { return full(*builder, held.getType(), number); }
  Expr scalar(double number) const { return full(*builder, typed({}), number); }
  Expr like(const Size &size) const { return ofSize(*builder, size, element()); }
  Expr truth(bool value) const {
    return full(*builder, tensorType({}, builder->getI1Type()), value);
  }
  /// Each element's position along `dim`.
  Expr positions(unsigned dim, mlir::Type element) const;

  /// Each element's position in row-major order.
  Expr positions() const;
  /// 32 new random bits for each element.
  Expr randomBits() const;

  Expr math(MathFunction function) const { return with(MathOp::create(*builder, function, held)); }
  template <class Op> Expr map() const { return with(Op::create(*builder, held)); }
  template <class Op> Expr zip(const Expr &other) const {
    const Sizes common = commonSizes(sizes(), other.sizes());
    const mlir::Value lhs = expand(common).held, rhs = other.expand(common).held;
    return with(Op::create(*builder, lhs.getType(), lhs, rhs));
  }
  Expr compare(Predicate predicate, const Expr &other) const;
  /// Chooses by this condition.
  Expr select(const Expr &ifTrue, const Expr &ifFalse) const;
  Expr cast(mlir::Type element) const;
  Expr widen() const { return cast(computeType(element())); }

  Expr reshape(const Sizes &sizes) const;
  Expr expand(const Sizes &sizes) const;
  Expr permute(llvm::ArrayRef<int64_t> dims) const;
  Expr transpose(unsigned first, unsigned second) const;
  Expr slice(unsigned dim, const Size &start, const Size &length, int64_t step = 1) const;
  /// This tensor with a slice of it replaced by `part`.
  Expr replaceSlice(const Expr &part, unsigned dim, const Size &start, int64_t step) const;
  Expr reduce(ReduceKind kind, const Sizes &sizes) const;
  /// The adjoint of `expand`.
  Expr sumTo(const Sizes &sizes) const;
  /// Combines two values as a reduction does.
  Expr combine(ReduceKind kind, const Expr &other) const;
  Expr scan(ReduceKind kind, unsigned dim, mlir::Value decay = {}) const;
  Expr runningProduct(unsigned dim) const;
  Expr matmul(const Expr &other) const;

  /// `index` may have size 1 in the dimensions other than `dim`.
  Expr gather(const Expr &index, unsigned dim) const;
  Expr scatter(const Expr &index, const Expr &values, unsigned dim,
               std::optional<ReduceKind> kind = {}) const;
  Expr flip(unsigned dim) const;
  /// Each element's predecessor along `dim`, and `first` for the first one.
  Expr previous(unsigned dim, double first) const;

  /// `formula` of this tensor, whose gradient is `rule(result, cotangent)`. As with eager's
  /// formulas that read the result, a second derivative goes through the result's hooks.
  Expr withRule(llvm::function_ref<Expr(const Expr &)> formula,
                llvm::function_ref<Expr(const Expr &, const Expr &)> rule) const;
  /// This tensor, whose gradient has a derivative of zeros by it, rather than none.
  Expr flat() const { return with(WithEdgeOp::create(*builder, held, held, /*flat=*/true)); }
  /// Raises an error at run time unless all of this boolean is true.
  void require(llvm::StringRef message, bool indexError = false) const;

private:
  static Sizes commonSizes(const Sizes &a, const Sizes &b);
  Expr alongside(const Expr &index, unsigned dim) const;
  Expr with(mlir::Value value) const { return {*builder, value}; }
  mlir::RankedTensorType typed(const Sizes &sizes) const { return tensorType(sizes, element()); }

  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value held;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TRACE_EXPR_OPERATOR(symbol, formula)                                                       \
  inline Expr operator symbol(const Expr &a, const Expr &b) { return a.formula; }                  \
  inline Expr operator symbol(const Expr &a, double b) { return a symbol a.like(b); }              \
  inline Expr operator symbol(double a, const Expr &b) { return b.like(a) symbol b; }
// NOLINTEND(bugprone-macro-parentheses)
TRACE_EXPR_OPERATOR(+, zip<AddOp>(b))
TRACE_EXPR_OPERATOR(-, zip<SubOp>(b))
TRACE_EXPR_OPERATOR(*, zip<MulOp>(b))
TRACE_EXPR_OPERATOR(/, zip<DivOp>(b))
TRACE_EXPR_OPERATOR(&, zip<AndOp>(b))
TRACE_EXPR_OPERATOR(|, zip<OrOp>(b))
TRACE_EXPR_OPERATOR(==, compare(Predicate::Eq, b))
TRACE_EXPR_OPERATOR(!=, compare(Predicate::Ne, b))
TRACE_EXPR_OPERATOR(<, compare(Predicate::Lt, b))
TRACE_EXPR_OPERATOR(<=, compare(Predicate::Le, b))
TRACE_EXPR_OPERATOR(>, compare(Predicate::Gt, b))
TRACE_EXPR_OPERATOR(>=, compare(Predicate::Ge, b))
#undef TRACE_EXPR_OPERATOR

/// The sizes that reducing `dims` leaves. No dims means all of them.
Sizes reduced(const Expr &x, llvm::ArrayRef<int64_t> dims);
/// The sizes of a tensor that is as long as `x` along `dim`, and 1 elsewhere.
Sizes onlyAlong(const Expr &x, unsigned dim);

inline Expr operator-(const Expr &x) { return x.map<NegOp>(); }
/// -1, 0 or 1, and 0 for NaN.
inline Expr sign(const Expr &x) {
  return (x > 0).select(x.like(1.0), (x < 0).select(x.like(-1.0), x.like(0.0)));
}
/// `x` where the condition holds, and 0 elsewhere.
inline Expr masked(const Expr &x, const Expr &condition) {
  return condition.select(x, x.like(0.0));
}

} // namespace trace
