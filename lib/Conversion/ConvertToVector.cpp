#include "Outline.h"
#include "VectorMath.h"

#include "trace/Conversion/Passes.h"
#include "trace/Program/CpuCode.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_CONVERTTOVECTOR
#include "trace/Conversion/Passes.h.inc"

unsigned vectorBitsFor(ArrayRef<std::string> features) {
  if (llvm::is_contained(features, "avx512bw"))
    return 512;
  return llvm::is_contained(features, "avx2") ? 256 : 128;
}

namespace {

/// A kernel that moves more than the cache holds would only evict what it stores. Whole lines can
/// then go straight to memory, without being read first.
SmallVector<AccessAttr, 2> storesToStream(const KernelModel &model, unsigned lanes) {
  constexpr int64_t cacheBytes = int64_t(24) << 20, cacheLine = 64;
  KernelOp op = model.op;
  const Hints hints(op);
  auto coversAll = [](AccessAttr access) {
    return !access.getPartial() && !llvm::is_contained(access.getStrides(), 0);
  };
  int64_t pointBytes = 0;
  for (BlockArgument load : op.getBody().getArguments())
    pointBytes += coversAll(model.accessOf(load)) ? bytesOf(elementOf(load)) : 0;
  SmallVector<AccessAttr, 2> streamed;
  for (const KernelModel::Sweep &sweep : model.sweeps) {
    for (const KernelModel::Store &store : sweep.stores) {
      const int64_t bytes = bytesOf(elementOf(store.value));
      const Sizes &strides = store.access.getStrides();
      auto keepsLines = [&](const Size &stride) { return hints(stride * bytes) % cacheLine == 0; };
      pointBytes += coversAll(store.access) ? bytes : 0;
      if (coversAll(store.access) && strides.back() == 1 && elementOf(store.value).isFloat() &&
          lanes * bytes >= cacheLine && llvm::all_of(llvm::drop_end(strides), keepsLines) &&
          !store.value.getDefiningOp<StoreAtOp>())
        streamed.push_back(store.access);
    }
  }
  if (hints(product(model.extents) * pointBytes) < cacheBytes)
    streamed.clear();
  return streamed;
}

Schedule scheduleFor(const KernelModel &model, unsigned vectorBits) {
  constexpr int64_t chunk = 4096, tile = 64, longRow = 256, largeKernel = 1 << 17, fewAccesses = 6;
  Schedule schedule{.cacheBytes = int64_t(512) * 1024};
  if (!model.vectorLoop)
    return schedule;
  const int64_t extent = model.extents[*model.vectorLoop].asConstant().value_or(INT64_MAX);
  const unsigned along = *model.vectorLoop;
  const Hints hints(model.op);
  const bool isLarge = hints(product(model.extents)) >= largeKernel;
  // Two registers of f32 at a time keep both of a core's pipelines busy. AVX-512 has enough of them
  // for four, which also hides the latency of long formulas.
  const bool isRoomy = vectorBits == 512 && model.accesses().size() <= fewAccesses &&
                       hints(model.extents[along]) >= longRow;
  schedule.lanes = (isRoomy ? 4 : 2) * vectorBits / 32;
  while (schedule.lanes > 1 && schedule.lanes / 2 >= extent)
    schedule.lanes /= 2;
  if (llvm::is_contained(model.rows, along)) {
    schedule.chunk = schedule.lanes;
    return schedule;
  }
  schedule.prefetches = isLarge && schedule.lanes > 1;
  if (along + 1 == model.extents.size())
    schedule.streamed = storesToStream(model, schedule.lanes);
  if (!model.rowsCanBeCut)
    return schedule;
  if (extent > 2 * chunk)
    schedule.chunk = chunk;
  // A transposed access uses a line of the cache for several rows, so those are done together.
  for (const unsigned row : model.rows) {
    if (isLarge && KernelOp(model.op).getWorkers() == 0 &&
        llvm::any_of(model.accesses(), [&](AccessAttr a) { return model.isTransposed(a, row); })) {
      schedule.bandLoop = row;
      schedule.bandLength = schedule.chunk = tile;
      schedule.prefetches = false;
    }
  }
  return schedule;
}

/// Builds a function of the type `Kernel::CpuEntry`.
void buildFunction(ImplicitLocOpBuilder &builder, const KernelModel &model,
                   const Schedule &schedule, StringRef name) {
  const Type pointer = LLVM::LLVMPointerType::get(builder.getContext()), i64 = builder.getI64Type();
  auto function =
      func::FuncOp::create(builder, name, builder.getFunctionType({pointer, i64, i64}, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  KernelArguments arguments{.worker = function.getArgument(1),
                            .workers = function.getArgument(2),
                            .thread = arith::ConstantIntOp::create(builder, i64, 0)};
  int32_t slot = 0;
  auto next = [&](Type type) -> Value {
    return LLVM::LoadOp::create(builder, type,
                                LLVM::GEPOp::create(builder, pointer, i64, function.getArgument(0),
                                                    ArrayRef<LLVM::GEPArg>{slot++}));
  };
  while (arguments.buffers.size() < model.op->getNumOperands())
    arguments.buffers.push_back(next(pointer));
  while (arguments.symbols.size() < model.symbolCount)
    arguments.symbols.push_back(next(i64));
  emitLoops(builder, model, schedule, arguments);
  if (!schedule.streamed.empty())
    LLVM::CallIntrinsicOp::create(builder, builder.getStringAttr("llvm.x86.sse.sfence"),
                                  ValueRange());
  func::ReturnOp::create(builder);
}

struct ConvertToVectorPass : impl::ConvertToVectorBase<ConvertToVectorPass> {
  using ConvertToVectorBase::ConvertToVectorBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const unsigned bits = vectorBits != 0 ? vectorBits : vectorBitsFor(hostFeatures());
    if (!llvm::is_contained({128U, 256U, 512U}, bits)) {
      module.emitError() << "vector-bits must be 128, 256 or 512, but is " << bits;
      return signalPassFailure();
    }
    OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
    auto kernels = ModuleOp::create(builder, module.getLoc(), kernelModuleName);
    kernels->setAttr(vectorBitsAttr, builder.getI64IntegerAttr(bits));
    if (failed(outlineKernels(
            module, *kernels.getBody(),
            [&](ImplicitLocOpBuilder &b, const KernelModel &model, StringRef name) {
              const Schedule schedule = scheduleFor(model, bits);
              buildFunction(b, model, schedule, name);
              return schedule;
            },
            /*takesOffsets=*/true)))
      signalPassFailure();
  }
};

} // namespace
} // namespace trace
