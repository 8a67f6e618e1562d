#include "Executable.h"
#include "Frame.h"

#include <set>

namespace trace {

namespace {

/// For running statistics and counters, a call through the dispatcher costs more than the copy.
bool copyIfSmall(const at::Tensor &value, const at::Tensor &target) {
  constexpr size_t mostBytes = size_t(64) * 1024;
  if (value.requires_grad() || !value.is_cpu() || !target.is_cpu() || target.is_neg() ||
      target._is_zerotensor() || !value.is_contiguous() || !target.is_contiguous() ||
      value.nbytes() > mostBytes)
    return false;
  std::copy_n(static_cast<const char *>(value.const_data_ptr()), value.nbytes(),
              static_cast<char *>(target.mutable_data_ptr()));
  return true;
}

} // namespace

Executable::Executable(std::shared_ptr<const Program> compiled,
                       std::shared_ptr<const HostFunctions> bound)
    : program(std::move(compiled)), reads(program->slotCount), functions(std::move(bound)),
      cuda(*program) {
  for (const Instruction &instruction : program->instructions) {
    for (Slot slot : instruction.operands)
      reads[slot] = true;
    const auto *call = std::get_if<Call>(&instruction.action);
    TORCH_CHECK(!call || !call->opaque || functions->contains(call->name), instruction.location,
                ": no host function is bound to '", call->name, "'");
    operators.push_back(call && !call->opaque
                            ? std::optional(findOperator(call->name, instruction.location))
                            : std::nullopt);
  }
  for (const Result &result : program->results) {
    if (result.slot)
      reads[*result.slot] = true;
    if (result.writes)
      reads[*result.writes] = true;
  }
  if (program->autograd) {
    for (Slot slot : program->autograd->saved)
      reads[slot] = true;
    groupInputs(*program->autograd);
  }
}

void Executable::groupInputs(const Autograd &autograd) {
  std::vector<std::vector<unsigned>> reachedBy(autograd.inputs.size() + autograd.outputs.size());
  for (unsigned output = 0; output < autograd.outputs.size(); ++output)
    for (unsigned target : autograd.reaches[output])
      reachedBy[target].push_back(output);
  std::map<std::vector<unsigned>, std::vector<unsigned>> groups;
  for (unsigned input = 0; input < autograd.inputs.size(); ++input)
    if (!reachedBy[input].empty())
      groups[reachedBy[input]].push_back(input);
  for (auto &[outputs, inputs] : groups)
    inputGroups.push_back(std::move(inputs));
  std::set<unsigned> others;
  for (const auto *lists : {&autograd.reaches, &autograd.bundles})
    for (const std::vector<unsigned> &targets : *lists)
      for (unsigned target : targets)
        if (target < autograd.inputs.size() && reachedBy[target].empty())
          others.insert(target);
  secondOrderInputs.assign(others.begin(), others.end());
}

std::vector<at::Tensor> Executable::call(Run run, c10::ArrayRef<at::Tensor> originals,
                                         torch::autograd::edge_list edges) const {
  run.slots.resize(program->slotCount);
  for (const Result &result : program->results) {
    if (!result.writes)
      continue;
    at::Tensor &target = run.slots[*result.writes];
    // A kernel that overwrites an argument cannot be given a copy of it at the last moment.
    if (program->device == Device::Cuda && isMisplaced(target, run.device))
      target = copyInto(Layout(target), target, run.device);
    target.mutable_data_ptr(); // ends any sharing by copy-on-write
  }
  interpret(*this, run);
  std::shared_ptr<Frame> frame;
  if (std::ranges::any_of(edges, &torch::autograd::Edge::is_valid))
    frame = Frame::attach(shared_from_this(), run, originals, std::move(edges));

  std::vector<at::Tensor> results;
  results.reserve(program->results.size());
  for (const Result &result : program->results) {
    at::Tensor value = result.slot ? run.slots[*result.slot] : at::Tensor();
    if (!result.writes) {
      results.push_back(std::move(value));
      continue;
    }
    if (frame && frame->isCopiedToView(&result - program->results.data(), originals))
      continue;
    const at::Tensor &target = originals[*result.writes];
    const bool unversioned = program->arguments[*result.writes].unversioned;
    if (value.is_same(target) || copyIfSmall(value, target)) {
      if (!unversioned)
        torch::autograd::impl::bump_version(target);
      continue;
    }
    // With the result's own node, the argument's hooks see its gradient from inside the trace too.
    // Only autograd's copy can refuse a leaf.
    const bool takesNode = value.requires_grad() && !unversioned && !target.is_view() &&
                           target.device() == value.device() &&
                           !(target.is_leaf() && target.requires_grad());
    const at::AutoGradMode keepsHistory(value.requires_grad() && !takesNode);
    (unversioned ? target.variable_data() : target).copy_(value);
    if (takesNode)
      torch::autograd::impl::rebase_history(target, torch::autograd::impl::gradient_edge(value));
  }
  if (frame)
    frame->save(run, originals);
  return results;
}

std::shared_ptr<const Executable> Executable::backwardFor(const BackwardRequest &request) const {
  constexpr size_t maxBackwards = 256;
  if (auto check = functions->find(beforeBackward); check != functions->end())
    check->second({});
  {
    const std::scoped_lock lock(mutex);
    if (auto found = backwards.find(request); found != backwards.end())
      return found->second;
  }
  // Not under the lock, which the threads whose backwards are ready need too.
  auto backward =
      std::make_shared<const Executable>(program->autograd->compileBackward(request), functions);
  const std::scoped_lock lock(mutex);
  if (backwards.size() == maxBackwards)
    backwards.clear();
  return backwards.try_emplace(request, backward).first->second;
}

bool Executable::hasRoomForLayouts() const {
  constexpr size_t maxLayouts = 8;
  const std::scoped_lock lock(mutex);
  return backwards.size() < maxLayouts;
}

} // namespace trace
