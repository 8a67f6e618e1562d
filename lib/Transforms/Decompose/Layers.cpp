// Softmaxes, norms and the classification loss.
#include "Table.h"

#include <cmath>

using namespace mlir;

namespace trace {
namespace {

/// In a `safe` softmax, a row that is all -inf gives zeros.
Expr softmax(Call call, bool safe) {
  const Sizes to = reducedByArgument(call, 1);
  auto formula = [&](const Expr &narrow) {
    const Expr x = narrow.widen(), top = x.reduce(ReduceKind::Max, to);
    const Expr weights = (x - top).map<ExpOp>(), y = weights * (1 / sum(weights, to));
    return safe ? masked(y, top != -INFINITY) : y;
  };
  return call.as(0, call.element()).withRule(formula, [&](const Expr &y, const Expr &grad) {
    return y * (grad - sum(grad * y, to));
  });
}

Expr logSoftmax(Call call) {
  const Sizes to = reducedByArgument(call, 1);
  auto formula = [&](const Expr &narrow) {
    const Expr x = narrow.widen(), shifted = x - x.reduce(ReduceKind::Max, to);
    return shifted - sum(shifted.map<ExpOp>(), to).map<LogOp>();
  };
  return call.as(0, call.element()).withRule(formula, [&](const Expr &y, const Expr &grad) {
    return grad - y.map<ExpOp>() * sum(grad, to);
  });
}

struct Moments {
  Moments(const Expr &x, const Sizes &to)
      : center(mean(x, to)), centered(x - center), variance(mean(centered * centered, to)) {}
  Expr center, centered, variance;
};

/// Applies the weight and bias that two arguments give, if they do, laid out as `sizes`.
Expr affine(Call call, Expr y, unsigned weight, std::optional<unsigned> bias, const Sizes &sizes) {
  if (!call.isNone(weight))
    y = y * call.as(weight, y.element()).reshape(sizes);
  if (bias && !call.isNone(*bias))
    y = y + call.as(*bias, y.element()).reshape(sizes);
  return y;
}

/// What is left of the first argument once the last dimensions, which the second lists, are
/// reduced.
Sizes withoutNormalized(Call call) {
  const Expr x = call.tensor();
  if (call.length(1) > x.rank())
    throw BadFormula("it normalizes more dimensions than the input has");
  return reduced(x, llvm::to_vector(llvm::seq<int64_t>(x.rank() - call.length(1), x.rank())));
}

SmallVector<Expr> layerNorm(Call call) {
  const Moments moments(call[0], withoutNormalized(call));
  const Expr rstd = (moments.variance + call[4]).map<RsqrtOp>();
  return {affine(call, moments.centered * rstd, 2, 3, call.sizeList(1)),
          moments.center.map<DetachOp>(), rstd.map<DetachOp>()};
}

SmallVector<Expr> rmsNorm(Call call) {
  const Expr x = call[0];
  const Expr epsilon = call.isNone(3) ? x.scalar(x.element().isF64() ? 0x1p-52 : 0x1p-23) : call[3];
  const Expr rstd = (mean(x * x, withoutNormalized(call)) + epsilon).map<RsqrtOp>();
  return {affine(call, x * rstd, 2, {}, call.sizeList(1)), rstd.map<DetachOp>()};
}

SmallVector<Expr> groupNorm(Call call) {
  const Size batch = call.size(3), groups = call.size(6);
  const std::optional<Size> members = call.size(4).dividedBy(groups);
  if (!members)
    throw BadFormula("the groups must divide the channels");
  const Moments moments(call[0].reshape({batch, groups, *members, call.size(5)}),
                        {batch, groups, 1, 1});
  const Expr rstd = (moments.variance + call[7]).map<RsqrtOp>();
  const Expr y = affine(call, moments.centered * rstd, 1, 2, {groups, *members, 1});
  return {y.reshape(call.sizes()), moments.center.reshape(call.sizes(1)),
          rstd.reshape(call.sizes(2))};
}

/// With five results, the last two are the updated running statistics.
SmallVector<Expr> batchNorm(Call call) {
  const Expr x = call[0];
  const Sizes channels = onlyAlong(x, 1);
  auto running = [&](unsigned index) {
    return call.as(index, x.element()).reshape(channels).map<DetachOp>();
  };
  const bool training = call.integer(5) != 0;
  const Moments moments(x, channels);
  const Expr center = training ? moments.center : running(3);
  const Expr rstd = ((training ? moments.variance : running(4)) + call[7]).map<RsqrtOp>();
  SmallVector<Expr> results = {affine(call, (x - center) * rstd, 1, 2, channels), center, rstd};
  if (call.resultCount() == 5) {
    const Expr samples = count(x, channels);
    auto updated = [&](unsigned index, const Expr &now) {
      return training ? (1 - call[6]) * running(index) + call[6] * now : running(index);
    };
    results.append(
        {updated(3, moments.center), updated(4, moments.variance * samples / (samples - 1))});
  }
  for (unsigned index = 1; index < results.size(); ++index) // the CPU's are empty unless it trains
    results[index] = call.sizes(index) == Sizes{0}
                         ? x.scalar(0)
                         : results[index].map<DetachOp>().reshape(call.sizes(index));
  return results;
}

/// Picks each row's element with a mask, so that the loss fuses with the softmax before it.
SmallVector<Expr> nllLoss(Call call) {
  enum Reduction : uint8_t { None, Mean, Sum };
  const Expr given = call[0].flat();
  const Expr scores = given.rank() == 2 ? given : given.reshape({1, product(given.sizes())});
  const Sizes column = {scores.sizes()[0], 1}, one = {1, 1};
  const auto [target, counted] = checkedTargets(call, scores.sizes());

  const Expr position = narrowPositions(call, scores, 1);
  const Expr chosen = position == target.cast(position.element());
  Expr weight = counted.cast(scores.element());
  Expr loss = -sum(masked(scores, chosen), column);
  if (!call.isNone(2)) {
    weight = masked(sum(masked(call[2], chosen), column), counted).map<DetachOp>();
    loss = loss * weight;
  }
  loss = masked(loss, counted);
  const Expr total = sum(weight, one).reshape({});
  if (call.integer(3) == None && call[0].rank() == 2)
    return {loss.reshape(call.sizes()), total.like(0.0)};
  loss = sum(loss, one).reshape({});
  return {call.integer(3) == Mean ? loss / total : loss, total};
}

} // namespace

Targets checkedTargets(Call call, const Sizes &scores) {
  const Expr target = call.as(1, call.integerType(64)).reshape({scores.front(), 1});
  const Expr counted = target != call.as(4, call.integerType(64));
  const Expr valid = (target >= 0) & (target < target.like(scores.back()));
  (valid | (counted == 0)).require("Target is out of bounds", /*indexError=*/true);
  return {target, counted};
}

void addLayers(DecompositionTable &table) {
  constexpr unsigned floatOnly = Decomposition::FloatOnly;
  table.add("_softmax", [](Call c) { return softmax(c, /*safe=*/false); }, floatOnly);
  table.add("_safe_softmax", [](Call c) { return softmax(c, /*safe=*/true); }, floatOnly);
  table.add("_log_softmax", logSoftmax, floatOnly);
  table.add("native_layer_norm", layerNorm, floatOnly);
  table.add("_fused_rms_norm", rmsNorm, floatOnly);
  table.add("native_group_norm", groupNorm, floatOnly);
  table.add("native_batch_norm _native_batch_norm_legit_functional", batchNorm, floatOnly);
  table.add("nll_loss_forward", nllLoss, floatOnly);
}

} // namespace trace
