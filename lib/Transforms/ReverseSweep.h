#pragma once

#include "Activity.h"
#include "GradientSum.h"

namespace trace {

/// The most sources or targets that are listed for one value. More are given a name, which other
/// lists share; otherwise the lists of a deep trace would grow with the square of its depth.
constexpr size_t longestList = 16;

/// Reverse mode over a block's ops, through Functions and hooks. A subclass says where the
/// backward is built and how it sees the forward.
class ReverseSweep {
public:
  ReverseSweep(const Activity &activity, mlir::Location location)
      : activity(activity), builder(location, location.getContext()) {}
  virtual ~ReverseSweep() = default;

protected:
  /// Visits the ops before `end`, last first.
  mlir::LogicalResult sweepFrom(mlir::Operation *end);

  /// A value of the forward, as the backward sees it.
  virtual Expr forward(mlir::Value value) = 0;
  /// Anything with that value's history.
  virtual Expr historyOf(mlir::Value value) { return forward(value); }
  /// The whole gradient of an active value, or null. All its uses must have been visited.
  virtual mlir::Value total(mlir::Value value);
  /// What the engine must want for the effects of the op that defines `result` to run.
  virtual mlir::DenseI64ArrayAttr feedsOf(mlir::Value result) = 0;
  /// The backward's name for an argument of the trace, if `inside` is one, and otherwise null.
  virtual mlir::Value callersTensor(mlir::Value inside) = 0;

  /// From where the engine comes to a value, with or without a gradient.
  struct Reach {
    llvm::SmallVector<int64_t, 2> sources;
    /// Each is present if the engine runs one of some more sources.
    llvm::SmallVector<mlir::Value, 1> flags;

    size_t size() const { return sources.size() + flags.size(); }
    void add(const Reach &other) {
      sources.append(other.sources);
      flags.append(other.flags);
    }
  };
  void markReached(mlir::Value value, unsigned source) {
    reachedFrom[value].sources.push_back(source);
  }

  const Activity &activity;
  mlir::ImplicitLocOpBuilder builder;
  llvm::DenseMap<mlir::Value, GradientSum> sums;
  llvm::DenseMap<mlir::Value, AccumulateOp> totals;
  llvm::DenseMap<mlir::Value, Reach> reachedFrom;
  /// The gradient of each hook's result, once its chain has rewritten it.
  llvm::DenseMap<mlir::Value, mlir::Value> hooked;

private:
  void visit(mlir::Operation *op);
  Reach reachOf(llvm::ArrayRef<mlir::OpResult> results);
  void visitPrimitive(mlir::Operation *op, mlir::Value gradient);
  void visitConcat(ConcatOp concat, mlir::Value gradient);
  void visitApply(ApplyOp apply, llvm::SmallVector<mlir::Value> arguments,
                  mlir::ValueRange gradients, mlir::ValueRange present, mlir::Value result);
  void visitHook(HookOp hook, mlir::Value gradient);
  void visitLibraryCall(LibraryCallOp call, mlir::ValueRange gradients, mlir::ValueRange present);
  mlir::Value gate(mlir::Value value, mlir::ValueRange cotangents, mlir::Value result = {});
  llvm::SmallVector<mlir::Value> materialize(mlir::ValueRange results, mlir::ValueRange gradients,
                                             mlir::ValueRange present);
  llvm::SmallVector<mlir::Value> splice(mlir::Block &body, mlir::ValueRange arguments,
                                        mlir::ValueRange present, mlir::Value result);

  llvm::DenseMap<mlir::Value, llvm::SmallVector<HookOp>> chains;
  /// While a Function is visited that runs without cotangents too, what reaches it.
  Reach reaching;
};

/// Replaces the op by the gradients that it asks for, computed in place.
mlir::LogicalResult expandGrad(GradOp op);

} // namespace trace
