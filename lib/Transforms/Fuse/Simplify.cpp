#include "Simplify.h"
#include "Walks.h"

#include "trace/Dialect/Expr.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace trace {
namespace {

/// Replaces each slice that is just one piece. This is no fold, as before the backward is built it
/// would leave the other pieces without their gradients of zeros.
LogicalResult forwardPieces(ConcatOp concat, PatternRewriter &rewriter) {
  const Hints hints(concat);
  llvm::DenseMap<int64_t, std::pair<Size, Value>> pieces;
  Size start = 0;
  for (Value piece : concat.getPieces()) {
    pieces[hints(start)] = {start, piece};
    start += sizesOf(piece)[concat.getDim()];
  }
  bool changed = false;
  for (Operation *user : llvm::make_early_inc_range(concat->getUsers())) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice || slice.getDim() != concat.getDim() || slice.getStep() != 1)
      continue;
    const auto [at, piece] = pieces.lookup(hints(slice.getStart()));
    if (piece && at == slice.getStart() && piece.getType() == slice.getType()) {
      rewriter.replaceOp(slice, piece);
      changed = true;
    }
  }
  return success(changed);
}

/// Applies a concatenation's only user to each piece, so that the pieces need not be stored first.
LogicalResult sinkConcat(ConcatOp concat, PatternRewriter &rewriter) {
  constexpr size_t maxPieces = 4;
  if (!concat->hasOneUse() || concat.getPieces().size() > maxPieces)
    return failure();
  Operation *user = *concat->user_begin();
  auto permute = dyn_cast<PermuteOp>(user);
  if (!permute && !user->hasTrait<Pointwise>())
    return failure();

  ImplicitLocOpBuilder builder(user->getLoc(), user, rewriter.getListener());
  const unsigned dim = concat.getDim();
  SmallVector<Expr> pieces;
  Size start = 0;
  for (Value piece : concat.getPieces()) {
    const Sizes sizes = sizesOf(piece);
    if (permute) {
      pieces.push_back(Expr(builder, piece).permute(permute.getDims()));
      continue;
    }
    const auto operands = llvm::map_to_vector(user->getOperands(), [&](Value operand) {
      return operand == concat ? piece
                               : Expr(builder, operand).slice(dim, start, sizes[dim]).value();
    });
    Operation *part =
        builder.create(user->getLoc(), user->getName().getIdentifier(), operands,
                       tensorType(sizes, elementOf(user->getResult(0))), user->getAttrs());
    pieces.emplace_back(builder, part->getResult(0));
    start += sizes[dim];
  }
  const unsigned along =
      permute ? llvm::find(permute.getDims(), dim) - permute.getDims().begin() : dim;
  const SmallVector<Value> sliced(user->getOperands());
  rewriter.replaceOp(user, Expr::concat(pieces, along).value());
  for (Value operand : sliced)
    if (auto other = operand.getDefiningOp<ConcatOp>())
      (void)forwardPieces(other, rewriter);
  return success();
}

LogicalResult flattenConcat(ConcatOp concat, PatternRewriter &rewriter) {
  SmallVector<Value> pieces;
  for (Value piece : concat.getPieces()) {
    auto inner = piece.getDefiningOp<ConcatOp>();
    const bool opens = inner && inner.getDim() == concat.getDim() && inner->hasOneUse();
    if (sizesOf(piece)[concat.getDim()] != 0)
      llvm::append_range(pieces, opens ? ValueRange(inner.getPieces()) : ValueRange(piece));
  }
  if (pieces.empty() || llvm::equal(pieces, concat.getPieces()))
    return failure();
  rewriter.modifyOpInPlace(concat, [&] { concat.getPiecesMutable().assign(pieces); });
  return success();
}

/// Makes the gradient of a transposed weight come out in the weight's own layout.
LogicalResult transposeOperands(PermuteOp permute, PatternRewriter &rewriter) {
  auto matmul = permute.getInput().getDefiningOp<MatmulOp>();
  if (!matmul || !matmul->hasOneUse() || matmul.getAddend() ||
      permute.getDims() != ArrayRef<int64_t>{1, 0})
    return failure();
  ImplicitLocOpBuilder builder(matmul.getLoc(), matmul, rewriter.getListener());
  const Expr lhs = Expr(builder, matmul.getRhs()).transpose(0, 1);
  rewriter.replaceOp(permute, lhs.matmul(Expr(builder, matmul.getLhs()).transpose(0, 1)).value());
  return success();
}

/// An outer product is pointwise, and a tiny product takes less time than a call to BLAS.
bool isTiny(MatmulOp matmul) {
  constexpr int64_t mostProducts = 4096;
  const Sizes left = sizesOf(matmul.getLhs());
  const Size products = product(left) * sizesOf(matmul.getRhs()).back();
  return left.back() == 1 || products.asConstant().value_or(INT64_MAX) <= mostProducts;
}

LogicalResult generateMatmul(MatmulOp matmul, PatternRewriter &rewriter) {
  if (matmul.getAddend() || !isTiny(matmul))
    return failure();
  Sizes left = sizesOf(matmul.getLhs()), right = sizesOf(matmul.getRhs());
  ImplicitLocOpBuilder builder(matmul.getLoc(), matmul, rewriter.getListener());
  left.emplace_back(1);
  right.insert(right.end() - 2, 1);
  const Expr terms = Expr(builder, matmul.getLhs()).reshape(left).widen() *
                     Expr(builder, matmul.getRhs()).reshape(right).widen();
  const Expr sum = terms.reduce(ReduceKind::Sum, reduced(terms, terms.rank() - 2));
  rewriter.replaceOp(
      matmul, sum.reshape(sizesOf(matmul.getType())).cast(elementOf(matmul.getType())).value());
  return success();
}

/// A sum of products is added up by the library, in one buffer.
LogicalResult addIntoProduct(AddOp add, PatternRewriter &rewriter) {
  auto earlier = add.getLhs().getDefiningOp<MatmulOp>();
  auto later = add.getRhs().getDefiningOp<MatmulOp>();
  if (!earlier || !later || isHalf(elementOf(add.getType())) || !earlier->hasOneUse() ||
      !later->hasOneUse() || earlier->getBlock() != later->getBlock())
    return failure();
  if (later->isBeforeInBlock(earlier))
    std::swap(earlier, later);
  if (later.getAddend() || isTiny(earlier) || isTiny(later))
    return failure();
  rewriter.modifyOpInPlace(later, [&] { later.getAddendMutable().assign(earlier); });
  rewriter.replaceOp(add, later);
  return success();
}

LogicalResult accumulateWide(ReduceOp reduce, PatternRewriter &rewriter) {
  const Type element = elementOf(reduce.getType());
  if (!isHalf(element))
    return failure();
  ImplicitLocOpBuilder builder(reduce.getLoc(), reduce, rewriter.getListener());
  const Expr wide = Expr(builder, reduce.getInput()).widen();
  rewriter.replaceOp(
      reduce, wide.reduce(reduce.getKind(), sizesOf(reduce.getType())).cast(element).value());
  return success();
}

/// Layouts adds the copies that memory needs. Only one that is saved in its operand's place stays.
LogicalResult dropCopy(CopyOp copy, PatternRewriter &rewriter) {
  if (llvm::any_of(copy->getUsers(), llvm::IsaPred<RegisterAutogradOp>))
    return failure();
  rewriter.replaceOp(copy, copy.getInput());
  return success();
}

LogicalResult selectByConstant(SelectOp select, PatternRewriter &rewriter) {
  auto condition = select.getCondition().getDefiningOp<FullOp>();
  auto number = condition ? dyn_cast<FloatAttr>(condition.getValue()) : nullptr;
  if (!number)
    return failure();
  rewriter.replaceOp(select, number.getValue().isZero() ? select.getIfFalse() : select.getIfTrue());
  return success();
}

} // namespace

void simplifyForFusion(Block &block, const FuseOptions &options) {
  MLIRContext *context = block.getParentOp()->getContext();
  RewritePatternSet patterns(context);
  patterns.add(forwardPieces, /*benefit=*/2);
  patterns.add(flattenConcat).add(sinkConcat).add(transposeOperands).add(accumulateWide);
  patterns.add(generateMatmul).add(dropCopy).add(selectByConstant).add(FullLikeOp::canonicalize);
  addWalkPatterns(patterns, options.longestWalk);
  const auto config = GreedyRewriteConfig().setUseTopDownTraversal().enableConstantCSE(false);
  (void)applyPatternsGreedily(*block.getParent(), std::move(patterns), config);
  // This comes second, as a product with an addend is no longer transposed.
  RewritePatternSet sums(context);
  sums.add(addIntoProduct);
  (void)applyPatternsGreedily(*block.getParent(), std::move(sums), config);
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, block.getParentOp());
}

} // namespace trace
