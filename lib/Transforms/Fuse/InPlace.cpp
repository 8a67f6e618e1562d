#include "InPlace.h"

using namespace mlir;

namespace trace {
namespace {

/// Which of a kernel's stores happen in its last sweep along each row.
llvm::SmallBitVector storesInLastSweep(KernelOp kernel) {
  llvm::DenseMap<Value, unsigned> sweeps;
  unsigned last = 0;
  for (Operation &op : kernel.getBody().front().without_terminator()) {
    unsigned sweep = 0;
    for (Value operand : op.getOperands())
      sweep = std::max(sweep, sweeps.lookup(operand));
    sweeps[op.getResult(0)] = sweep + (isa<BroadcastOp>(op) ? 1 : 0); // of a reduction
    last = std::max(last, sweeps.lookup(op.getResult(0)));
  }
  llvm::SmallBitVector found;
  for (Value stored : kernel.getBody().front().getTerminator()->getOperands())
    found.push_back(sweeps.lookup(stored) == last);
  return found;
}

/// A kernel that may store over what it reads.
class Overwriter {
public:
  explicit Overwriter(KernelOp kernel) : kernel(kernel), isLast(storesInLastSweep(kernel)) {}
  bool isDeadAfter(Value old, unsigned out);

private:
  bool readsJustBeforeStoring(unsigned input, unsigned out);

  KernelOp kernel;
  const llvm::SmallBitVector isLast;
};

/// Whether each element of `input` is read only by the step of the kernel that stores `out`'s.
bool Overwriter::readsJustBeforeStoring(unsigned input, unsigned out) {
  if (kernel.getSequential())
    return false;
  for (auto [index, store] : llvm::enumerate(kernel.getStores().getAsRange<AccessAttr>())) {
    if (store.getBuffer() != out)
      continue;
    if (!isLast[index] || store.getPartial() || llvm::is_contained(store.getStrides(), 0))
      return false;
    for (auto [load, loaded] :
         llvm::zip(kernel.getLoads().getAsRange<AccessAttr>(), kernel.getBody().getArguments()))
      if (load.getBuffer() == input &&
          (load.getStrides() != store.getStrides() || load.getOffset() != store.getOffset() ||
           llvm::any_of(loaded.getUsers(), llvm::IsaPred<LoadAtOp>)))
        return false;
  }
  return true;
}

bool Overwriter::isDeadAfter(Value old, unsigned out) {
  return llvm::all_of(old.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (user == kernel)
      return use.getOperandNumber() < kernel.getIns().size() &&
             readsJustBeforeStoring(use.getOperandNumber(), out);
    if (isa<ViewOp>(user))
      return isDeadAfter(user->getResult(0), out);
    return user->isBeforeInBlock(kernel) && isa<KernelOp, MatmulOp, LibraryCallOp>(user);
  });
}

} // namespace

void offerDonors(Block &block, bool isBackward) {
  for (KernelOp kernel : block.getOps<KernelOp>()) {
    Overwriter overwriter(kernel);
    SmallVector<Value> candidates(kernel.getIns());
    for (auto [index, out] : llvm::enumerate(kernel.getOuts())) {
      auto empty = out.getDefiningOp<EmptyOp>();
      auto *donor = llvm::find_if(candidates, [&](Value input) {
        return empty && (isBackward || !isa<BlockArgument>(input)) &&
               elementOf(input) == elementOf(out) &&
               product(sizesOf(input)) == product(sizesOf(out)) &&
               overwriter.isDeadAfter(input, index);
      });
      if (donor == candidates.end())
        continue;
      empty.getDonorMutable().assign(*donor);
      candidates.erase(donor);
    }
  }
}

void storeInPlace(FuncOp func) {
  for (OpOperand &returned : func.getBody().front().getTerminator()->getOpOperands()) {
    auto writes = func.getResultAttrOfType<IntegerAttr>(returned.getOperandNumber(), attr::writes);
    auto kernel = returned.get().getDefiningOp<KernelOp>();
    if (!writes || !kernel ||
        !llvm::all_of(returned.get().getUsers(), llvm::IsaPred<KernelOp, MatmulOp, ReturnOp>))
      continue;
    const Value argument = func.getArgument(writes.getInt());
    const unsigned out = cast<OpResult>(returned.get()).getResultNumber();
    auto empty = kernel.getOuts()[out].getDefiningOp<EmptyOp>();
    const Sizes strides =
        stridesOrContiguous(func.getArgAttr(writes.getInt(), attr::strides), argument.getType());
    if (!empty || empty.getStrides() != strides || !Overwriter(kernel).isDeadAfter(argument, out))
      continue;
    empty.replaceAllUsesWith(argument);
    empty.erase();
  }
}

} // namespace trace
