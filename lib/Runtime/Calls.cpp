#include "Calls.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

namespace trace {
namespace {

using Tensors = std::vector<at::Tensor>;

/// Turns a call's arguments into what the operator's schema asks for.
struct Boxer {
  const Tensors &operands;
  const Symbols &symbols;

  c10::IValue box(const CallArgument &argument, c10::TypePtr type) const {
    // Python shows an undefined tensor as None.
    if (type->kind() == c10::TypeKind::TensorType &&
        std::holds_alternative<std::monostate>(argument.value))
      return at::Tensor();
    if (auto optional = type->cast<c10::OptionalType>())
      type = optional->getElementType();
    if (const auto *items = std::get_if<CallArgument::List>(&argument.value)) {
      TORCH_CHECK_TYPE(type->kind() == c10::TypeKind::ListType, "expected ", type->repr_str(),
                       ", but got a list");
      const c10::TypePtr element = type->expectRef<c10::ListType>().getElementType();
      c10::impl::GenericList list(element);
      for (const CallArgument &item : *items)
        list.push_back(box(item, element));
      return list;
    }
    const c10::IValue value = unwrap(argument);
    const c10::TypeKind kind = type->kind();
    if (value.isNone() || value.isTensor() == (kind == c10::TypeKind::TensorType))
      return convert(value, kind);
    // A Python number may stand for a tensor, and one that changes between calls arrives as one.
    if (value.isTensor())
      return convert(value.toTensor().item(), kind);
    return value.isScalar() ? at::native::wrapped_scalar_tensor(value.toScalar()) : value;
  }

  c10::IValue unwrap(const CallArgument &argument) const {
    if (const auto *operand = std::get_if<CallArgument::Operand>(&argument.value))
      return operands[operand->index];
    if (const auto *size = std::get_if<Size>(&argument.value))
      return size->evaluate(symbols);
    if (const auto *real = std::get_if<double>(&argument.value))
      return *real;
    if (const auto *flag = std::get_if<bool>(&argument.value))
      return *flag;
    if (const auto *text = std::get_if<std::string>(&argument.value))
      return *text;
    return {};
  }

  static c10::IValue convert(const c10::IValue &value, c10::TypeKind kind) {
    if (kind == c10::TypeKind::FloatType && value.isScalar())
      return value.toScalar().toDouble();
    if (kind == c10::TypeKind::IntType && value.isBool())
      return int64_t(value.toBool());
    if (kind == c10::TypeKind::BoolType && value.isInt())
      return value.toInt() != 0;
    if (kind == c10::TypeKind::DeviceObjType && value.isString())
      return c10::Device(value.toStringRef());
    return value;
  }
};

void collectTensors(const c10::IValue &value, Tensors &tensors) {
  if (value.isTensor() && value.toTensor().defined())
    tensors.push_back(value.toTensor());
  else if (value.isList())
    for (const c10::IValue &item : value.toListRef())
      collectTensors(item, tensors);
}

Tensors dispatch(const c10::OperatorHandle &op, const Call &call, const Tensors &operands,
                 const Symbols &symbols) {
  const std::vector<c10::Argument> &parameters = op.schema().arguments();
  const size_t cotangents = call.pullbacks.empty() ? 0 : operands.size() - call.pullbacks.front();
  TORCH_CHECK(call.arguments.size() == parameters.size() + cotangents, call.name, " takes ",
              parameters.size(), " arguments, but the trace gives it ", call.arguments.size());
  torch::jit::Stack stack;
  stack.reserve(parameters.size());
  for (size_t index = 0; index < parameters.size(); ++index)
    stack.push_back(Boxer{operands, symbols}.box(call.arguments[index], parameters[index].type()));
  op.schema().checkAndNormalizeInputs<c10::Type>(stack);
  op.callBoxed(stack);
  Tensors results;
  for (const c10::IValue &value : stack)
    collectTensors(value, results);
  return results;
}

/// The operator's derivative of this order, with a history of its own.
Tensors differentiate(const c10::OperatorHandle &op, const Call &call, const Tensors &operands,
                      const Symbols &symbols, size_t order) {
  if (order == 0)
    return dispatch(op, call, operands, symbols);
  const size_t primals = call.pullbacks[order - 1];
  Tensors outputs, cotangents, inputs, gradients;
  size_t next = primals;
  for (const at::Tensor &output : differentiate(op, call, operands, symbols, order - 1)) {
    if (output.is_floating_point() && output.requires_grad()) {
      outputs.push_back(output);
      cotangents.push_back(operands.at(next));
    }
    next += output.is_floating_point() ? 1 : 0;
  }
  std::copy_if(operands.begin(), operands.begin() + std::ptrdiff_t(primals),
               std::back_inserter(inputs),
               [](const at::Tensor &operand) { return operand.requires_grad(); });
  Tensors found(inputs.size());
  if (!outputs.empty() && !inputs.empty())
    found = torch::autograd::grad(outputs, inputs, cotangents, /*retain_graph=*/true,
                                  /*create_graph=*/order < call.pullbacks.size(),
                                  /*allow_unused=*/true);
  auto gradient = found.begin();
  for (const at::Tensor &operand : std::span(operands).first(primals)) {
    const at::Tensor value = operand.requires_grad() ? *gradient++ : at::Tensor();
    if (operand.is_floating_point())
      gradients.push_back(value.defined() ? value : at::zeros_like(operand));
  }
  return gradients;
}

} // namespace

c10::OperatorHandle findOperator(const std::string &name, const std::string &location) {
  const size_t dot = name.find('.');
  const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(
      {name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)});
  TORCH_CHECK(op, location, ": PyTorch has no operator '", name, "'");
  return *op;
}

Tensors callOperator(const c10::OperatorHandle &op, const Call &call, Tensors operands,
                     const Symbols &symbols) {
  // The trace already holds the casts that autocast chose.
  const c10::impl::ExcludeDispatchKeyGuard noAutocast(c10::autocast_dispatch_keyset);
  if (!call.pullbacks.empty()) {
    const at::AutoGradMode withGrad(true);
    for (at::Tensor &operand : operands)
      operand = operand.variable_data();
    for (unsigned index : call.wrt)
      operands[index].requires_grad_();
    Tensors gradients = differentiate(op, call, operands, symbols, call.pullbacks.size());
    for (at::Tensor &gradient : gradients) // autograd may return a cotangent itself
      gradient = gradient.detach().clone();
    return gradients;
  }
  const at::AutoDispatchBelowADInplaceOrView belowAutograd;
  for (unsigned index : call.mutated)
    operands[index] = copyInto(Layout(operands[index]), operands[index], operands[index].device());
  Tensors results = dispatch(op, call, operands, symbols);
  for (unsigned index : call.mutated)
    results.push_back(operands[index]);
  return results;
}

void checkResults(const Call &call, Tensors &results, const Symbols &symbols, c10::Device device,
                  const std::string &location) {
  TORCH_CHECK(results.size() == call.results.size(), location, ": '", call.name, "' returned ",
              results.size(), " tensors instead of ", call.results.size());
  for (size_t index = 0; index < results.size(); ++index) {
    const std::optional<TensorSpec> &spec = call.results[index];
    if (!spec)
      continue;
    const Layout expected(*spec, symbols);
    at::Tensor &result = results[index];
    TORCH_CHECK(result.defined(), location, ": '", call.name, "' returned no tensor");
    const char *problem = whyNotPlain(result);
    TORCH_CHECK(!problem, location, ": what '", call.name, "' returned ", problem);
    TORCH_CHECK(result.device() == device || result.is_cpu(), location, ": '", call.name,
                "' returned a tensor on ", result.device(), " instead of ", device);
    result = resolved(result);
    TORCH_CHECK(expected.hasTypeAndSizes(result) &&
                    (!call.opaque || result.numel() == 0 || expected.hasStrides(result)),
                location, ": '", call.name, "' returned ", Layout(result).str(), " instead of ",
                expected.str());
    if (!expected.hasStrides(result))
      result = copyInto(expected, result, result.device());
  }
}

} // namespace trace
