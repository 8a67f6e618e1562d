#include "Outline.h"

#include "trace/Conversion/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace trace {
#define GEN_PASS_DEF_CONVERTTOGPU
#include "trace/Conversion/Passes.h.inc"

namespace {

class GpuThreads final : public KernelArguments::Threads {
public:
  GpuThreads(ImplicitLocOpBuilder &builder, gpu::GPUFuncOp function, const Schedule &schedule,
             Value inBlock)
      : b(builder), words{builder, 32, {}}, function(function), schedule(schedule),
        inBlock(words.index(inBlock)) {}

  /// By shuffles, and then between warps through shared memory.
  Value reduce(Lanes &lanes, linalg::GenericOp reduction, Value value, unsigned step) override {
    const unsigned threads = schedule.threadsPerWorker;
    for (unsigned distance = std::min(threads, warpSize) / 2; distance >= step; distance /= 2)
      value = lanes.apply(reduction, {shuffle(value, distance), value});
    if (threads <= warpSize)
      return value;
    const unsigned warps = threads / warpSize, count = lanes.width;
    if (!scratch)
      scratch = allocateShared(int64_t(warps) * step * count * sizeof(int64_t));
    const Int lane = inBlock % words.number(warpSize);
    auto slotOf = [&](Int warp) -> Lanes::Address {
      const Int slot = warp * words.number(step) + lane % words.number(step);
      return {scratch, slot * words.number(count), isVector(value) ? words.number(1) : Value()};
    };
    {
      const OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(
          scf::IfOp::create(b, lane.isBelow(words.number(step))).thenBlock());
      lanes.store(slotOf(inBlock / words.number(warpSize)), value);
    }
    barrier();
    for (unsigned warp = 0; warp < warps; ++warp) {
      const Value part = lanes.load(slotOf(words.number(warp)), getElementTypeOrSelf(value));
      value = warp == 0 ? part : lanes.apply(reduction, {part, value});
    }
    barrier();
    return value;
  }

  void barrier() override { gpu::BarrierOp::create(b); }

  Value allocateShared(int64_t bytes) override {
    constexpr unsigned space = 3;
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(function);
    auto variable = LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes), /*isConstant=*/false,
        LLVM::Linkage::Internal, (function.getName() + "_shared_" + Twine(variables++)).str(),
        Attribute(), gpuBufferAlignment, space);
    b.setInsertionPointToStart(&function.front());
    return LLVM::AddressOfOp::create(b, variable);
  }

  Value allocateRegisters(int64_t bytes) override {
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&function.front());
    return LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()), b.getI8Type(),
                                  words.number(bytes), gpuBufferAlignment);
  }

private:
  static bool isVector(Value value) { return isa<VectorType>(value.getType()); }

  /// The value of the worker's thread whose index differs by the bit `distance`.
  Value shuffle(Value value, unsigned distance) {
    const Type type = value.getType(), i32 = b.getI32Type();
    if (auto vector = dyn_cast<VectorType>(type)) {
      SmallVector<Value> parts;
      for (int64_t lane = 0; lane < vector.getNumElements(); ++lane)
        parts.push_back(shuffle(vector::ExtractOp::create(b, value, lane), distance));
      Value whole = value;
      for (auto [lane, part] : llvm::enumerate(parts))
        whole = vector::InsertOp::create(b, part, whole, int64_t(lane));
      return whole;
    }
    if (type.getIntOrFloatBitWidth() == 64) {
      const Value halves = LLVM::BitcastOp::create(b, VectorType::get(2, i32), value);
      return LLVM::BitcastOp::create(b, type, shuffle(halves, distance));
    }
    if (type.getIntOrFloatBitWidth() < 32) // reductions of half types run in f32
      return arith::TruncIOp::create(b, type,
                                     shuffle(arith::ExtUIOp::create(b, i32, value), distance));
    // Workers that share a warp have different numbers of rows, so each names only its own lanes.
    const unsigned threads = std::min(schedule.threadsPerWorker, warpSize);
    const Int first =
        inBlock % words.number(warpSize) / words.number(threads) * words.number(threads);
    const Value members = arith::ShLIOp::create(
        b, words.number(int32_t(llvm::maskTrailingOnes<uint32_t>(threads))), first);
    return NVVM::ShflOp::create(b, type, members, value, words.number(distance),
                                words.number(warpSize - 1), NVVM::ShflKind::bfly, UnitAttr());
  }

  ImplicitLocOpBuilder &b;
  const Indexer words;
  gpu::GPUFuncOp function;
  const Schedule &schedule;
  const Int inBlock;
  Value scratch;
  unsigned variables = 0;
};

/// The GPU rounds a pair of values to `bf16` in one instruction. The result is still held as `i16`.
void roundNatively(KernelOp op) {
  op.walk([](arith::TruncFOp rounding) {
    if (!rounding.getType().isBF16() ||
        !llvm::all_of(rounding->getUsers(), llvm::IsaPred<linalg::YieldOp>))
      return;
    ImplicitLocOpBuilder b(rounding.getLoc(), rounding);
    const Value half = LLVM::FPTruncOp::create(b, rounding.getType(), rounding.getIn());
    rounding.replaceAllUsesWith(LLVM::BitcastOp::create(b, b.getI16Type(), half).getResult());
    rounding.erase();
  });
}

void enterIf(ImplicitLocOpBuilder &b, Value condition) {
  b.setInsertionPointToStart(scf::IfOp::create(b, condition).thenBlock());
}

/// Emits the loops with vectors, and without them for the sizes and chunks that vectors do not fit.
void emitVersions(const Indexer &at, const KernelModel &model, const Schedule &schedule,
                  const KernelArguments &arguments) {
  ImplicitLocOpBuilder &b = at.builder;
  if (schedule.lanes == 1)
    return emitLoops(b, model, schedule, arguments);
  Value isOdd;
  auto oddIf = [&](Value condition) {
    isOdd = isOdd ? arith::OrIOp::create(b, isOdd, condition) : condition;
  };
  for (const Size &size : schedule.multiples)
    oddIf(at.number(0).isBelow(at.size(size) % at.number(schedule.lanes)));
  const Size &extent = model.extents[model.vectorLoop.value_or(0)];
  if (!extent.dividedBy(schedule.lanes) && !llvm::is_contained(schedule.multiples, extent)) {
    const Int rest = at.size(extent) % at.number(schedule.lanes);
    const Int end = at.index(arguments.chunkStart) + at.number(schedule.chunk);
    oddIf(arith::AndIOp::create(b, at.number(0).isBelow(rest), at.size(extent).isBelow(end)));
  }
  if (!isOdd)
    return emitLoops(b, model, schedule, arguments);
  auto branch = scf::IfOp::create(b, isOdd, /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.elseBlock());
  emitLoops(b, model, schedule, arguments);
  // Shorter tiles make less code, but partial sums stay in registers only if the tile is held.
  Schedule scalar = schedule;
  scalar.lanes = 1;
  scalar.holdsTile &= !model.columnPartials().empty();
  scalar.vectors =
      scalar.holdsTile ? schedule.lanes * schedule.vectors : std::min(schedule.lanes, 4U);
  b.setInsertionPointToStart(branch.thenBlock());
  emitLoops(b, model, scalar, arguments);
}

/// Gives the worker one chunk for all its rows, and emits its loops.
void emitChunk(const Indexer &at, const KernelModel &model, const Schedule &schedule,
               KernelArguments arguments) {
  ImplicitLocOpBuilder &b = at.builder;
  const Size &length = model.extents[model.vectorLoop.value_or(0)];
  const Int extent = at.size(length), chunk = at.number(schedule.chunk);
  const Int worker = at.index(arguments.worker);
  const Int chunks = at.index(
      b.createOrFold<arith::MaxSIOp>(at.size(length + (schedule.chunk - 1)) / chunk, at.number(1)));
  const Int start = worker % chunks * chunk;
  arguments.chunkStart = start;
  arguments.worker = worker / chunks;
  if (KernelOp(model.op).getWorkers() == 0)
    arguments.workers = at.index(arguments.workers) / chunks;
  enterIf(b, arith::AndIOp::create(b, at.index(arguments.worker).isBelow(arguments.workers),
                                   start.isBelow(extent)));
  emitVersions(at, model, schedule, arguments);
}

/// Returns the schedule as the launcher must see it.
Schedule buildFunction(ImplicitLocOpBuilder &b, KernelModel model, StringRef name,
                       unsigned multiprocessors) {
  Schedule schedule = scheduleForGpu(model, multiprocessors);
  roundNatively(model.op);
  const unsigned buffers = model.op->getNumOperands();
  SmallVector<Type> parameters(buffers, LLVM::LLVMPointerType::get(b.getContext()));
  parameters.append(model.symbolCount, b.getI64Type());
  auto function = gpu::GPUFuncOp::create(b, name, b.getFunctionType(parameters, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  function.setKnownBlockSize(ArrayRef<int32_t>{int32_t(schedule.threadsPerBlock), 1, 1});
  b.setInsertionPointToEnd(&function.front());
  b.setInsertionPoint(gpu::ReturnOp::create(b));

  KernelArguments arguments;
  llvm::append_range(arguments.buffers, function.getArguments().take_front(buffers));
  llvm::append_range(arguments.symbols, function.getArguments().drop_front(buffers));
  const Indexer at{b, schedule.indexBits, arguments.symbols};
  auto cast = [&](Value id, unsigned bits) {
    return at.index(arith::IndexCastOp::create(b, b.getIntegerType(bits), id));
  };
  const Value threadId = gpu::ThreadIdOp::create(b, gpu::Dimension::x);
  GpuThreads threads(b, function, schedule, cast(threadId, 32));
  arguments.threads = &threads;
  const Int inBlock = cast(threadId, at.bits), perWorker = at.number(schedule.threadsPerWorker);
  const Int perBlock = at.number(schedule.threadsPerBlock / schedule.threadsPerWorker);
  arguments.thread = inBlock % perWorker;
  arguments.worker =
      cast(gpu::BlockIdOp::create(b, gpu::Dimension::x), at.bits) * perBlock + inBlock / perWorker;
  const auto fixedWorkers = int64_t(model.op.getWorkers());
  arguments.workers = fixedWorkers != 0
                          ? at.number(fixedWorkers)
                          : cast(gpu::GridDimOp::create(b, gpu::Dimension::x), at.bits) * perBlock;
  if (schedule.chunk != 0 && model.totals.empty()) {
    emitChunk(at, model, schedule, arguments);
    return schedule;
  }
  // The last block may hold more workers than there are.
  enterIf(b, at.index(arguments.worker).isBelow(arguments.workers));
  emitVersions(at, model, schedule, arguments);
  schedule.chunk = 0; // these workers take chunks in turn, so there is no set of them for each
  return schedule;
}

struct ConvertToGpuPass : impl::ConvertToGpuBase<ConvertToGpuPass> {
  using ConvertToGpuBase::ConvertToGpuBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
    auto kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), kernelModuleName);
    if (failed(
            outlineKernels(module, *kernels.getBody(),
                           [&](ImplicitLocOpBuilder &b, const KernelModel &model, StringRef name) {
                             return buildFunction(b, model, name, multiprocessors);
                           })))
      return signalPassFailure();
    // A launch passes at most 4,096 bytes.
    constexpr unsigned mostParameters = 512;
    for (auto function : kernels.getOps<gpu::GPUFuncOp>()) {
      if (function.getNumArguments() <= mostParameters)
        continue;
      emitError(function.getLoc())
          << "a GPU kernel can take " << mostParameters << " tensors and sizes, but this one needs "
          << function.getNumArguments();
      return signalPassFailure();
    }
  }
};

} // namespace
} // namespace trace
