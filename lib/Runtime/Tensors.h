// Makes and inspects tensors without going through the dispatcher.
#pragma once

#include "trace/Runtime/Runtime.h"

#include <c10/util/DimVector.h>

namespace trace {

using Symbols = c10::SmallVector<int64_t, 4>;

/// A `TensorSpec` with the symbols filled in.
struct Layout {
  Layout(const TensorSpec &spec, const Symbols &symbols);
  explicit Layout(const at::Tensor &tensor);

  bool hasTypeAndSizes(const at::Tensor &tensor) const;
  /// Ignores the strides that no element depends on.
  bool hasStrides(const at::Tensor &tensor) const;
  std::string str() const;

  at::ScalarType type;
  c10::DimVector sizes, strides;
};

/// From the tensor's first element to the end of its last.
size_t bytesOf(const at::Tensor &tensor);
/// Of its first element, for a kernel. Unlike `data_ptr`, it is not null for an empty broadcast.
int64_t addressOf(const at::Tensor &tensor);

at::Tensor allocate(const Layout &layout, c10::Device device);
/// The same, in the memory of `donor` if that is PyTorch's or the pool's, and nothing else sees it.
at::Tensor allocateOver(const at::Tensor &donor, const Layout &layout, c10::Device device);
/// The same memory and version counter, `offset` elements on, with no history.
at::Tensor viewOf(const at::Tensor &base, const Layout &layout, int64_t offset);
at::Tensor copyInto(const Layout &layout, const at::Tensor &tensor, c10::Device device);

/// Why kernels cannot read the tensor's memory as it is, or null.
const char *whyNotPlain(const at::Tensor &tensor);
/// Applies a pending negation, and gives a tensor of lazy zeros its memory.
at::Tensor resolved(const at::Tensor &tensor);

} // namespace trace
