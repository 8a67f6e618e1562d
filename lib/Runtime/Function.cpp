// Checks a caller's arguments against a program.
#include "Executable.h"

#include <ATen/Context.h>
#include <torch/csrc/autograd/variable.h>

namespace trace {
namespace {

Symbols bindSymbols(const Program &program, c10::ArrayRef<c10::IValue> values) {
  constexpr int64_t unbound = INT64_MIN;
  Symbols symbols(program.symbolCount, unbound);
  auto bind = [&](const Size &size, int64_t value) {
    if (const auto linear = size.asLinear(); linear && symbols[linear->symbol] == unbound)
      symbols[linear->symbol] = std::max<int64_t>(value - linear->offset, 0) / linear->factor;
  };
  // Sizes come first, as a tensor with other strides is merely copied.
  for (const bool strides : {false, true}) {
    for (size_t index = 0; index < values.size() && !symbols.empty(); ++index) {
      const Argument &argument = program.arguments[index];
      if (!argument.tensor) {
        bind(argument.size, values[index].toInt());
        continue;
      }
      const at::Tensor &tensor = values[index].toTensor();
      for (int64_t dim = 0; dim < tensor.dim(); ++dim)
        bind((strides ? argument.tensor->strides : argument.tensor->sizes)[dim],
             strides ? tensor.stride(dim) : tensor.size(dim));
    }
  }
  for (const DerivedSymbol &derived : program.derived) {
    const int64_t lhs = derived.lhs.evaluate(symbols), rhs = derived.rhs.evaluate(symbols);
    const bool divides = derived.function == DerivedSymbol::Function::FloorDiv;
    if (divides ? lhs < 0 || rhs <= 0 : std::max(lhs, rhs) < 0)
      throw UnsupportedCall("a number that follows from the arguments' sizes is negative");
    symbols[derived.symbol] = divides ? lhs / rhs : std::max(lhs, rhs);
  }
  for (const auto &[bound, location] : program.bounds)
    TORCH_CHECK_VALUE(bound.evaluate(symbols) >= 0, location, ": the arguments' sizes make ",
                      bound.str(), " negative");
  return symbols;
}

void checkKinds(const Program &program, c10::ArrayRef<c10::IValue> values) {
  TORCH_CHECK_TYPE(values.size() == program.arguments.size(), "@", program.name, " takes ",
                   program.arguments.size(), " arguments, but got ", values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    const std::optional<TensorSpec> &spec = program.arguments[index].tensor;
    TORCH_CHECK_TYPE(spec ? values[index].isTensor() && values[index].toTensor().defined()
                          : values[index].isInt(),
                     "argument ", index, " of @", program.name, " must be ",
                     spec ? "a tensor" : "an integer");
    if (!spec && values[index].toInt() < 0)
      throw UnsupportedCall(c10::str("argument ", index, " is a negative integer"));
    if (!spec)
      continue;
    const at::Tensor &tensor = values[index].toTensor();
    if (const char *problem = whyNotPlain(tensor))
      throw UnsupportedCall(c10::str("argument ", index, " ", problem));
    TORCH_CHECK_VALUE(size_t(tensor.dim()) == spec->sizes.size(), "argument ", index, " of @",
                      program.name, " must have sizes ", str(spec->sizes), ", but has ",
                      tensor.sizes());
  }
}

/// The device of the tensors, but for CPU scalars among them.
c10::Device deviceOf(const Program &program, c10::ArrayRef<at::Tensor> tensors) {
  c10::Device device = at::kCPU;
  if (program.device == Device::Cuda && !driverUsesHostMemory()) {
    at::globalContext().lazyInitDevice(at::kCUDA);
    const auto *placed = std::ranges::find_if(
        tensors, [](const at::Tensor &t) { return t.defined() && t.is_cuda(); });
    device = placed != tensors.end() ? placed->device()
                                     : c10::impl::getDeviceGuardImpl(at::kCUDA)->getDevice();
  }
  for (size_t index = 0; index < tensors.size(); ++index) {
    const at::Tensor &tensor = tensors[index];
    TORCH_CHECK_VALUE(!tensor.defined() || tensor.device() == device ||
                          (tensor.is_cpu() && (tensor.dim() == 0 || tensor.numel() == 0)),
                      "argument ", index, " of @", program.name, " must be on ", device,
                      ", but is on ", tensor.device());
  }
  return device;
}

/// Compiled code reads all arguments before it writes any, which only disjoint ones cannot tell.
void checkWrittenAreDisjoint(const Program &program, c10::ArrayRef<at::Tensor> tensors) {
  if (std::ranges::none_of(program.results,
                           [](const Result &result) { return result.writes.has_value(); }))
    return;
  struct Span {
    const char *begin, *end;
    size_t index;
    bool written;
  };
  std::vector<bool> written(tensors.size());
  for (const Result &result : program.results)
    if (result.writes)
      written[*result.writes] = true;
  std::vector<Span> spans;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const at::Tensor &tensor = tensors[index];
    if (!tensor.defined() || tensor.numel() == 0)
      continue;
    const auto *begin = static_cast<const char *>(tensor.const_data_ptr());
    spans.push_back({begin, begin + bytesOf(tensor), index, written[index]});
  }
  std::ranges::sort(spans, std::less<>(), &Span::begin);
  for (auto span = spans.begin(); span != spans.end(); ++span)
    for (auto next = span + 1; next != spans.end() && next->begin < span->end; ++next)
      if (span->written || next->written)
        throw UnsupportedCall(c10::str("arguments ", span->index, " and ", next->index,
                                       " overlap, and one of them is updated in place"));
}

} // namespace

Function::Function(std::shared_ptr<const Program> program, HostFunctions functions)
    : executable(std::make_shared<const Executable>(
          std::move(program), std::make_shared<const HostFunctions>(std::move(functions)))) {}

std::vector<at::Tensor> Function::operator()(c10::ArrayRef<c10::IValue> arguments) const {
  const Program &program = *executable->program;
  checkKinds(program, arguments);
  Run run{.symbols = bindSymbols(program, arguments)};
  run.slots.reserve(program.slotCount);
  c10::SmallVector<at::Tensor, 8> originals;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const Argument &argument = program.arguments[index];
    at::Tensor &slot = run.slots.emplace_back();
    originals.push_back(argument.tensor ? arguments[index].toTensor() : at::Tensor());
    if (!argument.tensor) {
      const int64_t value = arguments[index].toInt();
      TORCH_CHECK_VALUE(value == argument.size.evaluate(run.symbols), "argument ", index, " of @",
                        program.name, " must be ", argument.size.evaluate(run.symbols), ", but is ",
                        value);
      continue;
    }
    const Layout layout(*argument.tensor, run.symbols);
    slot = resolved(originals.back());
    TORCH_CHECK_VALUE(layout.hasTypeAndSizes(slot), "argument ", index, " of @", program.name,
                      " must be ", layout.type, c10::IntArrayRef(layout.sizes), ", but is ",
                      slot.scalar_type(), slot.sizes());
    if (layout.hasStrides(slot))
      continue;
    for (int64_t dim = 0; dim < slot.dim() && slot.numel() > 0; ++dim)
      TORCH_CHECK_VALUE(layout.strides[dim] != 0 || slot.stride(dim) == 0 || slot.size(dim) == 1,
                        "argument ", index, " of @", program.name,
                        " must be a broadcast along dimension ", dim);
    slot = copyInto(layout, slot, slot.device());
  }
  run.device = deviceOf(program, originals);
  checkWrittenAreDisjoint(program, originals);

  torch::autograd::edge_list edges;
  if (program.autograd && at::GradMode::is_enabled())
    for (unsigned input : program.autograd->inputs)
      edges.push_back(torch::autograd::impl::gradient_edge(originals[input]));
  return executable->call(std::move(run), originals, std::move(edges));
}

} // namespace trace
