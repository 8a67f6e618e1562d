#include "GeneralBackward.h"
#include "BuildProgram.h"

#include "trace/Transforms/Backward.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"

#include <set>

using namespace mlir;

namespace trace {
namespace {

/// Gives each forward value that a second derivative can reach the history of a new argument, and
/// returns the source that each of those arguments stands for.
SmallVector<unsigned> connectReentries(FuncOp func) {
  SmallVector<unsigned> sources;
  IRRewriter rewriter(func.getContext());
  const DictionaryAttr requiresGrad =
      rewriter.getDictionaryAttr(rewriter.getNamedAttr(attr::requiresGrad, rewriter.getUnitAttr()));
  SmallVector<DictionaryAttr> attributes;
  func.getAllArgAttrs(attributes);
  for (ReentryOp reentry : llvm::make_early_inc_range(func.getOps<ReentryOp>())) {
    sources.push_back(reentry.getSource());
    attributes.push_back(requiresGrad);
    const Value edge = func.getBody().addArgument(reentry.getType(), reentry.getLoc());
    rewriter.setInsertionPoint(reentry);
    rewriter.replaceOpWithNewOp<WithEdgeOp>(reentry, reentry.getInput(), edge);
  }
  func.updateType();
  func.setAllArgAttrs(attributes);
  return sources;
}

BackwardTraits traitsOf(FuncOp func) {
  std::set<unsigned> runOnZeros;
  std::set<std::vector<unsigned>> feeds;
  func.walk([&](GateOp gate) {
    for (const int64_t source : gate.getReachedFrom().value_or(ArrayRef<int64_t>()))
      runOnZeros.insert(source);
    if (const std::optional<ArrayRef<int64_t>> targets = gate.getFeeds())
      feeds.emplace(targets->begin(), targets->end());
  });
  return {{runOnZeros.begin(), runOnZeros.end()},
          llvm::any_of(llvm::make_pointer_range(func.getBody().front()), hasVisibleEffect),
          {feeds.begin(), feeds.end()}};
}

} // namespace

LogicalResult requireBackward(RegisterAutogradOp registration) {
  if (registration && registration.getBwd().empty())
    return registration.emitOpError("has no backward to compile");
  return success();
}

OwningOpRef<FuncOp> takeBackward(RegisterAutogradOp registration) {
  auto forward = registration->getParentOfType<FuncOp>();
  IRRewriter rewriter(forward.getContext());
  FuncOp func = FuncOp::create(rewriter, forward.getLoc(), (forward.getName() + ".backward").str(),
                               rewriter.getFunctionType({}, {}));
  func.getBody().takeBody(registration.getBwd());
  Operation *yield = func.getBody().front().getTerminator();
  rewriter.setInsertionPoint(yield);
  rewriter.replaceOpWithNewOp<ReturnOp>(yield, yield->getOperands());
  func.updateType();
  func->setAttr(attr::gradients, rewriter.getUnitAttr());
  if (const Attribute hints = forward->getAttr(attr::hints))
    func->setAttr(attr::hints, hints);

  int64_t effects = 0;
  func.walk([&](Operation *op) {
    if (isa<LibraryCallOp, OpaqueCallOp, SeedOp>(op) && !isMemoryEffectFree(op))
      op->setAttr("effect_id", rewriter.getI64IntegerAttr(effects++));
  });
  return func;
}

GeneralBackward describeBackward(FuncOp func, RegisterAutogradOp registration, Autograd &autograd) {
  GeneralBackward general{.savedCount = unsigned(registration.getSaved().size()),
                          .traits = traitsOf(func)};
  auto forward = registration->getParentOfType<FuncOp>();
  Builder builder(func.getContext());
  SmallVector<DictionaryAttr> attributes(func.getNumArguments(), builder.getDictionaryAttr({}));
  for (auto [dictionary, strides] :
       llvm::zip(attributes, registration->getAttrOfType<ArrayAttr>(savedStridesAttr)))
    dictionary =
        builder.getDictionaryAttr({builder.getNamedAttr(attr::strides, strides),
                                   builder.getNamedAttr(attr::saved, builder.getUnitAttr())});
  func.setAllArgAttrs(attributes);

  const Hints hints(forward);
  for (unsigned input : autograd.inputs) {
    const Type type = forward.getArgumentTypes()[input];
    general.gradientStrides.push_back(hints.denseLike(
        sizesOf(type), stridesOrContiguous(forward.getArgAttr(input, attr::strides), type)));
  }
  if (registration.getBundles())
    for (const ArrayRef<int64_t> bundle :
         registration.getBundlesAttr().getAsRange<DenseI64ArrayAttr>())
      autograd.bundles.emplace_back(bundle.begin(), bundle.end());
  for (auto [source, type] :
       llvm::enumerate(func.getArgumentTypes().drop_front(general.savedCount))) {
    autograd.sources.push_back(specOf(type, contiguousStrides(sizesOf(type))));
    autograd.reaches.push_back(targetsOf(registration, source));
  }
  llvm::raw_string_ostream stream(general.bytecode);
  if (failed(writeBytecodeToFile(func, stream)))
    throw CompileError("cannot write the backward as bytecode");
  return general;
}

BackwardVariant specialize(const GeneralBackward &general, const BackwardRequest &request,
                           MLIRContext &context) {
  // Until it is specialized, it has ops that are valid only inside a registration.
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      general.bytecode, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (!module)
    throw CompileError("cannot read the backward's bytecode");
  FuncOp func = *module->getOps<FuncOp>().begin();
  const unsigned savedCount = general.savedCount;
  std::vector<bool> spent = specializeBackward(func.getBody().front(), savedCount, request);
  func.updateType();

  Builder builder(func.getContext());
  SmallVector<DictionaryAttr> attributes;
  auto describe = [&](const Sizes &strides, bool requiresGrad) {
    NamedAttrList list;
    list.set(attr::strides, SizesAttr::get(func.getContext(), strides));
    if (requiresGrad)
      list.set(attr::requiresGrad, builder.getUnitAttr());
    return list.getDictionary(func.getContext());
  };
  func.getAllArgAttrs(attributes);
  for (auto [source, cotangent] : llvm::enumerate(request.sources))
    if (cotangent)
      attributes[savedCount + source] =
          describe(cotangent->strides(sizesOf(func.getArgument(savedCount + source))),
                   cotangent->requiresGrad);
  func.setAllArgAttrs(attributes);
  attributes.assign(func.getNumResults(), builder.getDictionaryAttr({}));
  for (auto [dictionary, type, strides] :
       llvm::zip(attributes, func.getResultTypes(), general.gradientStrides))
    if (isTensor(type))
      dictionary = describe(strides, /*requiresGrad=*/false);
  func.setAllResultAttrs(attributes);
  return {std::move(module), std::move(spent), connectReentries(func)};
}

} // namespace trace
