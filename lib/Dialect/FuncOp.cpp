#include "trace/Dialect/Ops.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Interfaces/FunctionImplementation.h"

using namespace mlir;

namespace trace {
namespace {

LogicalResult verifyValueAttribute(Operation *op, StringRef role, unsigned index, Type type,
                                   NamedAttribute named, ArrayRef<StringRef> known) {
  auto error = [&] {
    return op->emitOpError() << "has '" << named.getName().getValue() << "' on " << role << " "
                             << index << ", which ";
  };
  StringRef name = named.getName();
  if (!llvm::is_contained(known, name))
    return error() << "is not one of " << llvm::join(known, ", ");
  if (name == attr::size) {
    if (!type.isIndex() || !isa<SizeAttr>(named.getValue()))
      return error() << "must be a #trace.size on an index";
    return success();
  }
  if (!isTensor(type))
    return error() << "is not a tensor of a real type and a rank of up to " << maxRank;
  if (name == attr::requiresGrad && !elementOf(type).isFloat())
    return error() << "is not floating-point";
  if (name == attr::strides) {
    auto strides = dyn_cast<SizesAttr>(named.getValue());
    const size_t rank = sizesOf(type).size();
    if (!strides || strides.getValues().size() != rank)
      return error() << "must be a #trace.sizes of length " << rank;
    for (const Size &stride : strides.getValues())
      if (stride.asConstant().value_or(0) < 0)
        return error() << "has the negative stride " << stride.str();
  }
  if (name == attr::writes) {
    auto argument = dyn_cast<IntegerAttr>(named.getValue());
    ArrayRef<Type> arguments = cast<FunctionOpInterface>(op).getArgumentTypes();
    if (!argument || argument.getValue().uge(arguments.size()) ||
        arguments[argument.getValue().getZExtValue()] != type)
      return error() << "must be the number of an argument of type " << type;
  }
  return success();
}

} // namespace

LogicalResult TraceDialect::verifyOperationAttribute(Operation *op, NamedAttribute named) {
  const std::array<StringRef, 6> known = {attr::hints,   attr::derived,   attr::gradients,
                                          attr::checked, attr::recompute, attr::keepPrecision};
  if (llvm::is_contained(known, named.getName().getValue()))
    return success();
  return op->emitOpError() << "has '" << named.getName().getValue() << "', which is not one of "
                           << llvm::join(known, ", ");
}

LogicalResult TraceDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned index,
                                                     NamedAttribute named) {
  return verifyValueAttribute(
      op, "argument", index, cast<FunctionOpInterface>(op).getArgumentTypes()[index], named,
      {attr::requiresGrad, attr::strides, attr::size, attr::saved, attr::live, attr::unversioned});
}

LogicalResult TraceDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned index,
                                                        NamedAttribute named) {
  return verifyValueAttribute(op, "result", index,
                              cast<FunctionOpInterface>(op).getResultTypes()[index], named,
                              {attr::strides, attr::saved, attr::writes});
}

void FuncOp::build(OpBuilder &builder, OperationState &state, StringRef name, FunctionType type) {
  build(builder, state, name, type, nullptr, nullptr);
}

void FuncOp::updateType() {
  Block &block = getBody().front();
  setType(FunctionType::get(getContext(), block.getArgumentTypes(),
                            block.getTerminator()->getOperandTypes()));
}

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &state) {
  auto buildType = [](Builder &builder, ArrayRef<Type> arguments, ArrayRef<Type> results,
                      function_interface_impl::VariadicFlag,
                      std::string &) { return builder.getFunctionType(arguments, results); };
  if (function_interface_impl::parseFunctionOp(
          parser, state, /*allowVariadic=*/false, getFunctionTypeAttrName(state.name), buildType,
          getArgAttrsAttrName(state.name), getResAttrsAttrName(state.name)))
    return failure();

  // Text may spell out what `tensorType` leaves implicit.
  AttrTypeReplacer respell;
  respell.addReplacement([](RankedTensorType type) -> Type {
    return type.getEncoding() && isTensor(type) ? tensorType(sizesOf(type), elementOf(type)) : type;
  });
  StringAttr typeName = getFunctionTypeAttrName(state.name);
  state.attributes.set(typeName, respell.replace(state.attributes.get(typeName)));
  for (Block &block : *state.regions.front()) {
    for (BlockArgument argument : block.getArguments())
      argument.setType(respell.replace(argument.getType()));
    block.walk([&](Operation *op) {
      respell.replaceElementsIn(op, /*replaceAttrs=*/false, /*replaceLocs=*/false,
                                /*replaceTypes=*/true);
    });
  }
  return success();
}

void FuncOp::print(OpAsmPrinter &printer) {
  function_interface_impl::printFunctionOp(printer, *this, /*isVariadic=*/false,
                                           getFunctionTypeAttrName(), getArgAttrsAttrName(),
                                           getResAttrsAttrName());
}

LogicalResult FuncOp::verifyRegions() {
  for (auto [index, type] : llvm::enumerate(getArgumentTypes()))
    if (!isTensor(type) && !(type.isIndex() && getArgAttr(index, attr::size)))
      return emitOpError() << "expects argument " << index
                           << " to be a trace tensor or an index with 'trace.size', but got "
                           << type;
  auto terminator = dyn_cast<ReturnOp>(getBody().front().back());
  if (!terminator)
    return emitOpError("must end with 'trace.return'");
  if (!llvm::equal(terminator.getOperandTypes(), getResultTypes()))
    return terminator.emitOpError()
           << "returns (" << terminator.getOperandTypes() << "), but the trace's results are ("
           << getResultTypes() << ")";
  llvm::DenseSet<Attribute> written;
  for (unsigned result = 0; result < getNumResults(); ++result)
    if (const Attribute argument = getResultAttr(result, attr::writes);
        argument && !written.insert(argument).second)
      return emitOpError() << "has two results that write argument " << argument;
  if (const Attribute hints = (*this)->getAttr(attr::hints);
      hints && !isa<DenseI64ArrayAttr>(hints))
    return emitOpError() << "expects 'trace.hints' to be an array<i64>, but got " << hints;
  auto registrations = getOps<RegisterAutogradOp>();
  if (!registrations.empty() && !llvm::hasSingleElement(registrations))
    return emitOpError("holds more than one 'trace.register_autograd'");
  return success();
}

Sizes stridesOrContiguous(Attribute strides, Type type) {
  return strides ? cast<SizesAttr>(strides).getValues() : contiguousStrides(sizesOf(type));
}

Sizes stridesOrContiguous(ArrayAttr list, unsigned index, Type type) {
  return stridesOrContiguous(list ? list[index] : Attribute(), type);
}

Hints::Hints(Operation *op) {
  auto func = isa<FuncOp>(op) ? cast<FuncOp>(op) : op->getParentOfType<FuncOp>();
  if (auto hints = func ? func->getAttrOfType<DenseI64ArrayAttr>(attr::hints) : nullptr)
    values = hints;
}

int64_t Hints::operator()(const Size &size) const {
  constexpr double unknownSymbol = 1024, limit = 0x1p62;
  const double estimate =
      size.fold([](int64_t value) { return double(value); },
                [&](unsigned i) { return i < values.size() ? double(values[i]) : unknownSymbol; });
  return int64_t(std::clamp(estimate, -limit, limit));
}

std::vector<int64_t> Hints::operator()(const Sizes &sizes) const {
  std::vector<int64_t> estimates;
  estimates.reserve(sizes.size());
  for (const Size &size : sizes)
    estimates.push_back((*this)(size));
  return estimates;
}

} // namespace trace
