#include "Tensors.h"
#include "BufferPool.h"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/COW.h>
#include <torch/csrc/autograd/functions/utils.h>

namespace trace {

namespace {

/// Kernels load a broadcast element before they loop, so it must exist even if it is never used.
bool isEmptyBroadcast(const Layout &layout) {
  for (size_t dim = 0; dim < layout.sizes.size(); ++dim)
    if (layout.sizes[dim] == 0 && layout.strides[dim] == 0)
      return true;
  return false;
}

size_t bytesOf(const Layout &layout) {
  return at::detail::computeStorageNbytes(layout.sizes, layout.strides,
                                          c10::elementSize(layout.type));
}

c10::DispatchKeySet keysOf(c10::Device device) {
  return c10::DispatchKeySet(device.is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::CUDA);
}

c10::Allocator *allocatorFor(size_t bytes, c10::Device device) {
  // `c10::GetAllocator` does not follow `torch.cuda.memory.change_current_allocator`.
  if (!device.is_cpu())
    return at::detail::getCUDAHooks().getCUDADeviceAllocator();
  // A program that has set its own allocator wants every tensor from it.
  c10::Allocator *current = c10::GetCPUAllocator();
  return bytes >= smallestPooledBuffer && current == c10::GetDefaultCPUAllocator() ? bufferPool()
                                                                                   : current;
}

} // namespace

at::ScalarType scalarTypeOf(ElementType type) {
  constexpr std::array types = {at::kBool,  at::kByte,   at::kChar,  at::kShort,
                                at::kInt,   at::kLong,   at::kHalf,  at::kBFloat16,
                                at::kFloat, at::kDouble, at::kUInt64};
  return types[size_t(type)];
}

Layout::Layout(const TensorSpec &spec, const Symbols &symbols) : type(scalarTypeOf(spec.type)) {
  for (size_t dim = 0; dim < spec.sizes.size(); ++dim) {
    sizes.push_back(spec.sizes[dim].evaluate(symbols));
    strides.push_back(spec.strides[dim].evaluate(symbols));
  }
}

Layout::Layout(const at::Tensor &tensor)
    : type(tensor.scalar_type()), sizes(tensor.sizes()), strides(tensor.strides()) {}

bool Layout::hasTypeAndSizes(const at::Tensor &tensor) const {
  return tensor.scalar_type() == type && tensor.sizes() == c10::IntArrayRef(sizes);
}

bool Layout::hasStrides(const at::Tensor &tensor) const {
  if (tensor.numel() == 0)
    return !isEmptyBroadcast(*this);
  const c10::IntArrayRef actual = tensor.strides();
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    if (sizes[dim] != 1 && actual[dim] != strides[dim])
      return false;
  return true;
}

std::string Layout::str() const {
  return c10::str(type, c10::IntArrayRef(sizes), " with strides ", c10::IntArrayRef(strides));
}

size_t bytesOf(const at::Tensor &tensor) {
  return at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.element_size());
}

int64_t addressOf(const at::Tensor &tensor) {
  if (tensor.numel() != 0)
    return reinterpret_cast<int64_t>(tensor.const_data_ptr());
  return reinterpret_cast<int64_t>(tensor.storage().data()) +
         tensor.storage_offset() * tensor.element_size();
}

at::Tensor allocate(const Layout &layout, c10::Device device) {
  if (isEmptyBroadcast(layout)) {
    Layout filled = layout;
    std::ranges::replace(filled.sizes, 0, 1);
    return viewOf(allocate(filled, device), layout, 0);
  }
  // A GPU's allocator serves the current device.
  const c10::OptionalDeviceGuard onDevice(device.is_cpu() ? std::nullopt : std::optional(device));
  return at::detail::empty_strided_generic(c10::IntArrayRef(layout.sizes), layout.strides,
                                           allocatorFor(bytesOf(layout), device), keysOf(device),
                                           layout.type);
}

at::Tensor allocateOver(const at::Tensor &donor, const Layout &layout, c10::Device device) {
  const c10::Storage &storage = donor.storage();
  const size_t bytes = bytesOf(layout);
  if ((device.is_cpu() && bytes < smallestPooledBuffer) || donor.use_count() != 1 ||
      storage.use_count() != 1 || donor.storage_offset() != 0 || donor.device() != device ||
      c10::impl::cow::is_cow_data_ptr(storage.data_ptr()) ||
      storage.allocator() != allocatorFor(bytes, device) || !storage.resizable() ||
      storage.nbytes() != bytes)
    return allocate(layout, device);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(c10::Storage(storage),
                                                               keysOf(device), donor.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(c10::IntArrayRef(layout.sizes),
                                                      layout.strides);
  return tensor;
}

at::Tensor viewOf(const at::Tensor &base, const Layout &layout, int64_t offset) {
  at::Tensor view = at::detail::make_tensor<c10::TensorImpl>(
      c10::TensorImpl::VIEW, c10::Storage(base.storage()), base.key_set(), base.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(c10::IntArrayRef(layout.sizes), layout.strides,
                                                    base.storage_offset() + offset);
  if (!base.is_inference())
    view.unsafeGetTensorImpl()->set_version_counter(base.unsafeGetTensorImpl()->version_counter());
  return view;
}

at::Tensor copyInto(const Layout &layout, const at::Tensor &tensor, c10::Device device) {
  const at::AutoDispatchBelowADInplaceOrView belowAutograd;
  at::Tensor copy = allocate(layout, device), to = copy, from = tensor;
  // The elements along a dimension of stride 0 are one element.
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (layout.strides[dim] == 0 && layout.sizes[dim] > 1) {
      to = to.narrow(dim, 0, 1);
      from = from.narrow(dim, 0, 1);
    }
  }
  // A copy from the host would wait for the stream, and could not be captured.
  if (from.is_cpu() && !device.is_cpu() && from.numel() == 1)
    to.fill_(from.item());
  else
    to.copy_(from);
  return copy;
}

const char *whyNotPlain(const at::Tensor &tensor) {
  using c10::DispatchKey;
  const c10::DispatchKeySet keys = tensor.key_set();
  if (keys.has(DispatchKey::Python))
    return "is a tensor subclass";
  if (keys.has(DispatchKey::Batched) || keys.has(DispatchKey::FuncTorchBatched))
    return "is batched";
  if (keys.has(DispatchKey::FuncTorchGradWrapper) || keys.has(DispatchKey::Functionalize))
    return "belongs to a torch.func transform";
  if (tensor.layout() != at::kStrided || tensor.is_nested() || !tensor.has_storage())
    return "is not a dense tensor";
  return torch::autograd::isFwGradDefined(tensor) ? "has a forward-mode tangent" : nullptr;
}

at::Tensor resolved(const at::Tensor &tensor) {
  return tensor.is_neg() || tensor._is_zerotensor() ? tensor.clone() : tensor;
}

} // namespace trace
