// The limits on a trace's types and regions, past which the passes would overflow or never end.
#include "trace/Dialect/Ops.h"

using namespace mlir;

namespace trace {
namespace {

constexpr unsigned maxRegionDepth = 64;
/// So that a count of bytes fits in 63 bits.
constexpr uint64_t maxElements = uint64_t(1) << 59;

class LimitChecker {
public:
  LogicalResult check(Operation *op, unsigned depth) {
    if (failed(check(op, op->getResultTypes())))
      return failure();
    for (Region &region : op->getRegions()) {
      if (depth > maxRegionDepth)
        return op->emitOpError() << "nests regions more than " << maxRegionDepth << " deep";
      for (Block &block : region)
        if (failed(check(op, block.getArgumentTypes())) ||
            llvm::any_of(block, [&](Operation &inner) { return failed(check(&inner, depth + 1)); }))
          return failure();
    }
    return success();
  }

private:
  LogicalResult check(Operation *op, TypeRange types) {
    for (Type type : types) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      if (!tensor || !seen.insert(tensor).second)
        continue;
      if (tensor.getRank() > maxRank)
        return op->emitOpError() << "has a tensor of rank " << tensor.getRank()
                                 << ", but the limit is " << maxRank;
      uint64_t elements = 1, terms = 1;
      for (const Size &size : isTensor(type) ? sizesOf(type) : Sizes()) {
        elements = llvm::SaturatingMultiply<uint64_t>(
            elements, std::max<int64_t>(size.asConstant().value_or(1), 1));
        terms = llvm::SaturatingMultiply<uint64_t>(terms, std::max<size_t>(size.termCount(), 1));
      }
      if (elements > maxElements)
        return op->emitOpError() << "has the type " << type << ", with more than 2^59 elements";
      if (terms > maxTerms)
        return op->emitOpError() << "has the type " << type
                                 << ", whose sizes multiply out to more than " << maxTerms
                                 << " terms";
    }
    return success();
  }

  llvm::DenseSet<Type> seen;
};

} // namespace

// This runs before the ops inside are verified, which may multiply sizes.
LogicalResult FuncOp::verify() { return LimitChecker().check(*this, 0); }

} // namespace trace
