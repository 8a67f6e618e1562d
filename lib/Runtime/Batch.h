// `vmap` and `is_grads_batched` hide a dimension of each cotangent. A backward runs once for each
// position along it.
#pragma once

#include <ATen/core/Tensor.h>

namespace trace {

struct Batch {
  /// The innermost one that the tensor is part of.
  static std::optional<Batch> of(const at::Tensor &tensor);

  /// The tensor at this position; or all of it, if it is the same throughout the batch.
  at::Tensor select(const at::Tensor &tensor, int64_t position) const;
  at::Tensor stack(at::TensorList tensors) const;
  auto operator<=>(const Batch &) const = default;

  /// Whether it is `is_grads_batched`'s, rather than `torch.vmap`'s.
  bool isLegacy;
  int64_t level, size;
};

} // namespace trace
