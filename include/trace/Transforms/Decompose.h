#pragma once

#include "trace/Dialect/Expr.h"

#include "llvm/ADT/StringMap.h"

namespace trace {

/// The arguments and result types of a `trace.aten` op. A wrong argument throws `BadFormula`.
class AtenCall {
public:
  AtenCall(mlir::ImplicitLocOpBuilder &builder, AtenOp op) : builder(builder), op(op) {}

  bool isNone(unsigned index) const { return llvm::isa<mlir::UnitAttr>(argument(index)); }
  Expr tensor(unsigned index = 0) const { return tensorOf(argument(index)); }
  llvm::SmallVector<Expr> tensors(unsigned index) const;
  /// A list in which a null `Expr` stands for none.
  llvm::SmallVector<Expr> optionalTensors(unsigned index) const;
  /// A tensor or a number, converted to `element`.
  Expr as(unsigned index, mlir::Type element) const;
  /// A tensor or a number, in the type in which the result is computed.
  Expr operator[](unsigned index) const;
  /// The argument's value, if it is a literal number.
  std::optional<double> literal(unsigned index) const;
  Size size(unsigned index) const;
  Sizes sizeList(unsigned index) const;
  int64_t integer(unsigned index) const;
  llvm::StringRef string(unsigned index) const;
  /// A dimension of a tensor of this rank, which may count from the end.
  unsigned dim(unsigned index, unsigned rank) const { return wrap(argument(index), rank); }
  /// The dimension that an argument names in the first one, which must have dimensions.
  unsigned axis(unsigned index) const;
  /// A list of dimensions, a single one, or none.
  llvm::SmallVector<int64_t> dims(unsigned index, unsigned rank) const;
  unsigned length(unsigned index) const { return list(index).size(); }
  /// The type to which PyTorch promotes two arguments.
  mlir::Type commonType(unsigned first, unsigned second) const;

  unsigned resultCount() const { return op->getNumResults(); }
  Sizes sizes(unsigned result = 0) const { return sizesOf(resultType(result)); }
  mlir::Type element(unsigned result = 0) const { return elementOf(resultType(result)); }
  bool isHooked(unsigned result = 0) const {
    return llvm::any_of(op->getResult(result).getUsers(), llvm::IsaPred<HookOp>);
  }
  mlir::Type integerType(unsigned bits) const { return builder.getIntegerType(bits); }
  Expr full(double number) const { return Expr::full(builder, resultType(0), number); }

private:
  mlir::Attribute argument(unsigned index) const;
  mlir::ArrayAttr list(unsigned index) const;
  mlir::Type resultType(unsigned result) const;
  Expr tensorOf(mlir::Attribute argument) const;
  static unsigned wrap(mlir::Attribute dim, unsigned rank);

  mlir::ImplicitLocOpBuilder &builder;
  AtenOp op;
};

struct Decomposition {
  enum Flags : uint8_t {
    /// The results alias the first argument, through view primitives only.
    View = 1,
    /// The formula holds only for floating-point results.
    FloatOnly = 2,
    /// Its derivative is not eager's on every PyTorch, so the importer records eager's.
    ForwardOnly = 4,
  };
  /// The results are then cast and broadcast to the call's result types.
  std::function<llvm::SmallVector<Expr>(const AtenCall &)> formula;
  unsigned flags = 0;
};

/// The operators that have a decomposition, by overload, as in `aten::add.Tensor`.
const llvm::StringMap<Decomposition> &decompositions();
bool isView(AtenOp op);

/// Builds the primitives for `op` in front of it, and returns the values of its results.
mlir::FailureOr<llvm::SmallVector<mlir::Value>> decompose(AtenOp op);

} // namespace trace
