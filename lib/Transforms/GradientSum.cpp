#include "GradientSum.h"

using namespace mlir;

namespace trace {
namespace {

Size endOf(SliceOp slice) { return slice.getStart() + sizesOf(slice.getType())[slice.getDim()]; }

} // namespace

Value GradientSum::join(ImplicitLocOpBuilder &builder, ArrayRef<Slice> disjoint) {
  SliceOp any = disjoint.front().op;
  const unsigned dim = any.getDim();
  const Sizes whole = sizesOf(any.getInput());
  const auto gradients = llvm::map_to_vector(disjoint, [](const Slice &s) { return s.gradient; });
  SmallVector<Expr> pieces;
  Size filled = 0;
  // One flag stands for all the pieces, which keeps a split into many of them linear in size.
  const Expr flag = Expr::full(builder, tensorType({}, builder.getI1Type()), 1);
  const Value anyPresent = GateOp::create(builder, flag.value(), gradients, nullptr, nullptr);
  auto padTo = [&](const Size &position) {
    Sizes gap = whole;
    gap[dim] = position - filled;
    if (gap[dim] != 0)
      pieces.push_back(Expr::full(builder, tensorType(gap, elementOf(any.getType())), 0));
  };
  for (Slice slice : disjoint) {
    padTo(slice.op.getStart());
    pieces.emplace_back(builder,
                        GateOp::create(builder, slice.gradient, anyPresent, nullptr, nullptr));
    filled = endOf(slice.op);
  }
  padTo(whole[dim]);
  return Expr::concat(pieces, dim).value();
}

AccumulateOp GradientSum::build(ImplicitLocOpBuilder &builder) {
  if (!slices.empty()) {
    const Hints hints(slices.front().op);
    llvm::stable_sort(slices, [&](Slice a, Slice b) {
      return std::pair(a.op.getDim(), hints(a.op.getStart())) <
             std::pair(b.op.getDim(), hints(b.op.getStart()));
    });
  }
  SmallVector<SmallVector<Slice>> layers;
  for (Slice slice : slices) {
    auto *layer = llvm::find_if(layers, [&](ArrayRef<Slice> earlier) {
      SliceOp last = earlier.back().op;
      return last.getDim() == slice.op.getDim() &&
             (slice.op.getStart() - endOf(last)).isNonNegative();
    });
    (layer == layers.end() ? layers.emplace_back() : *layer).push_back(slice);
  }
  for (ArrayRef<Slice> layer : layers)
    terms.push_back(join(builder, layer));
  return terms.empty() ? AccumulateOp()
                       : AccumulateOp::create(builder, terms.front().getType(), terms);
}

} // namespace trace
