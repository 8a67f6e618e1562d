#pragma once

#include "trace/Transforms/Decompose.h"

namespace trace {

using Call = const AtenCall &;

inline Expr sum(const Expr &x, const Sizes &to) { return x.reduce(ReduceKind::Sum, to); }
/// How many elements go into each one of the reduction.
Expr count(const Expr &x, const Sizes &to);
/// The sum over `divisor`. That of no elements is NaN, which its second derivative is not.
inline Expr mean(const Expr &x, const Sizes &to, const Expr &divisor) {
  return product(x.sizes()) == 0 ? sum(x, to) + x.scalar(0) / divisor : sum(x, to) / divisor;
}
inline Expr mean(const Expr &x, const Sizes &to) { return mean(x, to, count(x, to)); }
/// The sizes of the first argument, once those that argument `dims` lists are reduced.
inline Sizes reducedByArgument(Call call, unsigned dims) {
  return reduced(call.tensor(), call.dims(dims, call.tensor().rank()));
}
/// Each element's position along `dim`, in the narrowest type that holds the size too.
Expr narrowPositions(Call call, const Expr &x, unsigned dim);

/// The class of each row, as a column, and whether the row counts toward the loss.
struct Targets {
  Expr index, counted;
};
/// Those of an `nll_loss_forward` on scores of these sizes. It raises an error for a bad one.
Targets checkedTargets(Call call, const Sizes &scores);

struct DecompositionTable {
  /// Registers a formula, of one result or several, for space-separated ATen overloads.
  template <class Formula> void add(llvm::StringRef names, Formula formula, unsigned flags = 0) {
    for (llvm::StringRef name : llvm::split(names, ' '))
      entries[("aten::" + name).str()] = {
          [formula](const AtenCall &call) { return llvm::SmallVector<Expr>{formula(call)}; },
          flags};
  }

  llvm::StringMap<Decomposition> entries;
};

void addIndexing(DecompositionTable &table);
void addLayers(DecompositionTable &table);
void addRandom(DecompositionTable &table);
void addPointwise(DecompositionTable &table);
void addReductions(DecompositionTable &table);
void addShapes(DecompositionTable &table);
void addSpecial(DecompositionTable &table);

} // namespace trace
