#include "Batch.h"

// First, or the calls in it would also find the legacy functions of the same names.
#include <ATen/functorch/BatchedTensorImpl.h>

#include <ATen/LegacyBatchedTensorImpl.h>
#include <ATen/ops/_remove_batch_dim.h>
#include <ATen/ops/stack.h>

namespace trace {

std::optional<Batch> Batch::of(const at::Tensor &tensor) {
  if (const auto *legacy = at::maybeGetBatchedImpl(tensor)) {
    const at::BatchDim innermost = legacy->bdims().back();
    return Batch{true, innermost.level(), legacy->value().size(innermost.dim())};
  }
  if (const auto *batched = at::functorch::maybeGetBatchedImpl(tensor))
    return Batch{false, batched->level(), batched->value().size(batched->bdim())};
  return std::nullopt;
}

at::Tensor Batch::select(const at::Tensor &tensor, int64_t position) const {
  if (of(tensor) != *this)
    return tensor;
  if (isLegacy)
    return at::_remove_batch_dim(tensor, level, size, 0).select(0, position);
  const auto *batched = at::functorch::unsafeGetBatchedImpl(tensor);
  return batched->value().select(batched->bdim(), position);
}

at::Tensor Batch::stack(at::TensorList tensors) const {
  const at::Tensor whole = at::stack(tensors);
  return isLegacy ? at::addBatchDim(whole, level, 0) : at::functorch::addBatchDim(whole, 0, level);
}

} // namespace trace
