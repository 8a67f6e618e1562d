// Builtin tensor types as the dialect uses them: ranked, with symbolic sizes.
#pragma once

#include "trace/Program/Size.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace trace {

constexpr int64_t maxRank = 32;
/// Of a size in text, and of the product of a tensor's sizes.
constexpr size_t maxTerms = 256;

/// Whether the type is ranked, has one of PyTorch's real element types and a size for each `?`.
bool isTensor(mlir::Type type);

Sizes sizesOf(mlir::Type type);
inline Sizes sizesOf(mlir::Value value) { return sizesOf(value.getType()); }
mlir::Type elementOf(mlir::Type type);
inline mlir::Type elementOf(mlir::Value value) { return elementOf(value.getType()); }

/// The one spelling of this type, so that equal types compare equal.
mlir::RankedTensorType tensorType(const Sizes &sizes, mlir::Type element);
mlir::Type boolLike(mlir::Type type);

inline bool isHalf(mlir::Type element) { return element.isF16() || element.isBF16(); }
/// The type in which arithmetic on `element` is done.
mlir::Type computeType(mlir::Type element);
unsigned bytesOf(mlir::Type element);

} // namespace trace
