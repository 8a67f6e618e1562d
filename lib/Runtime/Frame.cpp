#include "Frame.h"
#include "Batch.h"

#include <ATen/SavedTensorHooks.h>
#include <torch/csrc/autograd/engine.h>

#if __has_include(<torch/csrc/autograd/node_creation_hook.h>)
#define TRACE_HAS_NODE_CREATION_HOOKS
#endif

namespace trace {

using torch::autograd::Edge, torch::autograd::edge_list, torch::autograd::variable_list;
using Need = BackwardRequest::Need;

namespace {

/// Describes a cotangent's strides, copying it first if a backward cannot be compiled for them.
BackwardRequest::Cotangent describe(at::Tensor &cotangent, bool mayBeUnusual) {
  if (cotangent.is_sparse())
    cotangent = cotangent.to_dense();
  // The copy of a collective's pending result is a plain tensor.
  if (cotangent.key_set().has(c10::DispatchKey::Python))
    cotangent = cotangent.clone();
  const char *problem = whyNotPlain(cotangent);
  TORCH_CHECK_NOT_IMPLEMENTED(
      !problem, "a gradient that reached a function compiled by Trace ", problem,
      "; call the function without torch.compile to differentiate it this way");
  cotangent = resolved(cotangent);
  Layout layout(cotangent);
  BackwardRequest::Cotangent found{memoryOrder(layout.sizes, layout.strides),
                                   std::vector<bool>(layout.sizes.size()),
                                   at::GradMode::is_enabled() && cotangent.requires_grad()};
  int64_t stride = 1;
  for (auto dim = found.order.rbegin(); dim != found.order.rend(); ++dim) {
    found.broadcast[*dim] = layout.sizes[*dim] > 1 && layout.strides[*dim] == 0;
    layout.strides[*dim] = found.broadcast[*dim] ? 0 : stride;
    stride *= found.broadcast[*dim] ? 1 : layout.sizes[*dim];
  }
  if (cotangent.is_contiguous() || (mayBeUnusual && layout.hasStrides(cotangent)))
    return found;
  cotangent = cotangent.contiguous();
  return describe(cotangent, mayBeUnusual);
}

} // namespace

Frame::Frame(std::shared_ptr<const Executable> compiled, const Run &run)
    : device(run.device), executable(std::move(compiled)), autograd(*executable->program->autograd),
      symbols(run.symbols), sources(autograd.sources.size()),
      outlets(autograd.inputs.size() + autograd.outputs.size()) {}

//===--- Building the nodes -------------------------------------------------===//

NodePointer Frame::addSink(std::span<const unsigned> targets, edge_list edges, bool secondOrder) {
  NodePointer node = makeNode<SinkNode>(at::TensorOptions(device), {}, shared_from_this(),
                                        std::move(edges), targets);
  for (unsigned position = 0; position < targets.size(); ++position) {
    Outlet &outlet = outlets[targets[position]];
    (secondOrder ? outlet.second : outlet.first) = node;
    if (!secondOrder)
      outlet.position = position;
  }
  return node;
}

NodePointer Frame::sinkNode(unsigned target, bool secondOrder) {
  const Outlet &outlet = outlets[target];
  NodePointer first = outlet.first.lock();
  if (target >= autograd.inputs.size() && !first)
    return addSink({&target, 1}, {Edge(sourceNode(target - autograd.inputs.size()), 0)}, false);
  // A saved intermediate may depend on fewer inputs than the results do.
  if (first ? !secondOrder || first->num_outputs() == 1 : !outlet.edge.is_valid())
    return first;
  if (NodePointer second = outlet.second.lock())
    return second;
  NodePointer node =
      addSink({&target, 1}, {first ? first->next_edge(outlet.position) : outlet.edge}, true);
  if (first)
    node->set_sequence_nr(first->sequence_nr());
  return node;
}

Edge Frame::edgeInto(unsigned source) {
  if (source < autograd.outputs.size())
    if (const NodePointer sink = outlets[autograd.inputs.size() + source].first.lock())
      return sink->next_edge(0);
  return {sourceNode(source), 0};
}

NodePointer Frame::sourceNode(unsigned source) {
  if (NodePointer known = sources[source].lock())
    return known;
  edge_list edges;
  const bool secondOrder = source >= autograd.outputs.size();
  const std::vector<unsigned> &listed = autograd.reaches[source];
  const std::vector<unsigned> unbundled =
      secondOrder ? unbundle(listed, outlets.size(), autograd.bundles) : std::vector<unsigned>();
  for (unsigned target : secondOrder ? unbundled : listed) {
    if (!secondOrder && target < autograd.inputs.size() && outlets[target].position > 0)
      continue; // its group has an edge already
    if (NodePointer sink = sinkNode(target, secondOrder))
      edges.emplace_back(std::move(sink), 0);
  }
  const Layout layout(autograd.sources[source], symbols);
  NodePointer node =
      makeNode<SourceNode>(at::TensorOptions(device).dtype(layout.type), layout.sizes,
                           shared_from_this(), std::move(edges), source);
  sources[source] = node;
  return node;
}

bool Frame::isCopiedToView(unsigned result, c10::ArrayRef<at::Tensor> originals) const {
  const std::optional<unsigned> argument = executable->program->results[result].writes;
  return argument && originals[*argument].is_view() &&
         !executable->program->arguments[*argument].unversioned &&
         std::ranges::find(autograd.outputs, result) != autograd.outputs.end();
}

void Frame::attachOutput(unsigned source, Run &run, c10::ArrayRef<at::Tensor> originals,
                         Nodes &kept) {
  if (sources[source].get())
    return;
  const unsigned inputs = autograd.inputs.size(), own = inputs + source;
  for (unsigned target : autograd.reaches[source])
    if (target >= inputs)
      attachOutput(target - inputs, run, originals, kept);
  const NodePointer node = sourceNode(source);
  const Result &result = executable->program->results[autograd.outputs[source]];
  torch::autograd::impl::set_gradient_edge(run.slots[*result.slot], {node, 0});
#ifdef TRACE_HAS_NODE_CREATION_HOOKS
  torch::autograd::fire_node_creation_hooks(node);
#endif
  if (!isCopiedToView(autograd.outputs[source], originals))
    return;
  const at::Tensor &view = originals[*result.writes].copy_(run.slots[*result.slot]);
  kept.push_back(addSink({&own, 1}, {torch::autograd::impl::gradient_edge(view)}, false));
  outlets[own].leadsToView = true;
}

std::shared_ptr<Frame> Frame::attach(std::shared_ptr<const Executable> executable, Run &run,
                                     c10::ArrayRef<at::Tensor> originals, edge_list edges) {
  auto frame = std::make_shared<Frame>(std::move(executable), run);
  // The engine runs the latest node first, so these run after all the sources that it will reach.
  Nodes sinks;
  for (const std::vector<unsigned> &group : frame->executable->inputGroups) {
    edge_list own;
    for (unsigned input : group)
      own.push_back(std::move(edges[input]));
    sinks.push_back(frame->addSink(group, std::move(own), /*secondOrder=*/false));
  }
  for (unsigned input : frame->executable->secondOrderInputs)
    frame->outlets[input].edge = std::move(edges[input]);
  for (unsigned source = 0; source < frame->autograd.outputs.size(); ++source)
    frame->attachOutput(source, run, originals, sinks);
  return frame;
}

//===--- Saved values -------------------------------------------------------===//

void Frame::save(Run &run, c10::ArrayRef<at::Tensor> originals) {
  const Program &program = *executable->program;
  // As in eager, saved-tensor hooks take over from version checks.
  const bool isHooked =
      at::SavedTensorDefaultHooks::is_enabled() && at::SavedTensorDefaultHooks::get_hooks();
  saved.resize(autograd.saved.size());
  for (size_t index = 0; index < saved.size(); ++index) {
    const Slot slot = autograd.saved[index];
    const at::Tensor &tensor = run.slots[slot];
    if (slot < originals.size() && program.arguments[slot].live)
      saved[index].live = tensor;
    else if (slot < originals.size() && isHooked && tensor.requires_grad() &&
             !program.arguments[slot].versionChecked) // eager would let it be overwritten
      saved[index].variable = {tensor.clone(), /*is_output=*/false};
    else // a result with its history would keep this frame alive
      saved[index].variable = {
          slot >= originals.size() && tensor.requires_grad() ? tensor.tensor_data() : tensor,
          /*is_output=*/false};
  }
  if (isHooked)
    return;
  auto watch = [&](const at::Tensor &tensor, const TensorSpec &spec) {
    if (!tensor.defined() || tensor.is_inference())
      return;
    const c10::VariableVersion &counter = tensor.unsafeGetTensorImpl()->version_counter();
    versions.push_back({counter, counter.current_version(), &spec});
  };
  for (size_t index = 0; index < originals.size(); ++index)
    if (const Argument &argument = program.arguments[index];
        argument.versionChecked && argument.tensor)
      watch(originals[index], *argument.tensor);
  for (const Result &result : program.results)
    if (result.versionChecked && result.slot)
      watch(run.slots[*result.slot], result.spec);
}

void Frame::checkVersions() const {
  for (const VersionCheck &check : versions)
    TORCH_CHECK(check.counter.current_version() == check.expected,
                "one of the variables needed for gradient computation has been modified by an "
                "inplace operation: [",
                Layout(*check.spec, symbols).str(), "] is at version ",
                check.counter.current_version(), "; expected version ", check.expected, " instead");
}

void Frame::release(const Task &task, const BackwardRequest &request,
                    const std::vector<bool> &spent) {
  const size_t outputs = autograd.outputs.size();
  consumed.resize(outputs + autograd.inputs.size());
  for (size_t index = 0; index < consumed.size(); ++index)
    if (index < outputs ? task.cotangents[index].has_value()
                        : request.targets[index - outputs] != Need::None ||
                              !outlets[index - outputs].first.get())
      consumed[index] = true;
  const bool nothingIsLeft = std::ranges::find(consumed, false) == consumed.end();
  for (size_t index = 0; index < saved.size(); ++index)
    if (spent[index] || nothingIsLeft)
      saved[index].variable.reset_data();
}

//===--- Running the backward -----------------------------------------------===//

Frame::Task &Frame::currentTask() {
  const int id = torch::autograd::get_current_graph_task_id();
  for (const auto &[known, task] : tasks)
    if (known == id)
      return *task.lock();
  tasks.erase(std::remove_if(tasks.begin(), tasks.end(),
                             [](const auto &entry) { return entry.second.expired(); }),
              tasks.end());
  const auto task = std::make_shared<Task>();
  task->cotangents.resize(sources.size());
  task->gradients.resize(outlets.size());
  task->unpacked.resize(saved.size());
  task->delivered.resize(autograd.outputs.size());
  torch::autograd::Engine::get_default_engine().queue_callback([task] {});
  tasks.emplace_back(id, task);
  return *task;
}

void Frame::receive(unsigned source, at::Tensor cotangent) {
  const std::scoped_lock lock(mutex);
  currentTask().cotangents[source] = std::move(cotangent);
}

bool Frame::isSettled(const Task &task, unsigned source) const {
  return task.cotangents[source] || !willRun(sources[source].get());
}

bool Frame::isWanted(unsigned target) const {
  auto wants = [](SinkNode *sink, unsigned edge) {
    return willRun(sink) && sink->task_should_compute_output(edge);
  };
  return wants(outlets[target].first.get(), outlets[target].position) ||
         wants(outlets[target].second.get(), 0);
}

bool Frame::isObserved(unsigned target) const {
  return outlets[target].leadsToView ||
         sources[target - autograd.inputs.size()].get()->isObserved();
}

BackwardRequest Frame::requestFor(Task &task, std::span<const unsigned> targets) {
  BackwardRequest request{.delivered = task.delivered,
                          .differentiable = at::GradMode::is_enabled()};
  const bool mayBeUnusual = !autograd.contiguousCotangents && executable->hasRoomForLayouts();
  std::vector<unsigned> awaited;
  for (unsigned source = 0; source < sources.size(); ++source) {
    std::optional<at::Tensor> &cotangent = task.cotangents[source];
    request.sources.push_back(cotangent && cotangent->defined()
                                  ? std::optional(describe(*cotangent, mayBeUnusual))
                                  : std::nullopt);
    request.reached.push_back(cotangent.has_value());
    if (!isSettled(task, source)) {
      request.last = false;
      std::ranges::copy(autograd.reaches[source], std::back_inserter(awaited));
    }
  }
  if (!request.last)
    awaited = unbundle(std::move(awaited), outlets.size(), autograd.bundles);
  auto isDue = [&](unsigned target) {
    if (request.last)
      return target < autograd.inputs.size() || isObserved(target);
    return std::ranges::find(targets, target) != targets.end() &&
           !std::ranges::binary_search(awaited, target);
  };
  for (unsigned target = 0; target < outlets.size(); ++target) {
    if (!isWanted(target))
      request.targets.push_back(Need::None);
    else
      request.targets.push_back(isDue(target) && !task.gradients[target] ? Need::Now
                                                                         : Need::Passing);
  }
  return request;
}

void Frame::compute(Task &task, const BackwardRequest &request) {
  const std::shared_ptr<const Executable> backward = executable->backwardFor(request);
  const Program &program = *backward->program;
  if (std::ranges::find(program.spent, false) == program.spent.end())
    checkVersions();
  TORCH_CHECK_NOT_IMPLEMENTED(
      !task.isRepeated ||
          std::ranges::none_of(program.results, [](const Result &r) { return bool(r.writes); }),
      "a compiled backward that updates a tensor in place cannot take batched gradients");
  const bool isFinal = request.last && !task.isRepeated;
  Run run{.symbols = symbols, .device = device};
  if (!request.last || !task.effects.empty())
    run.effects = &task.effects;
  run.slots.reserve(program.slotCount);
  run.slots.resize(program.arguments.size());
  for (size_t index = 0; index < saved.size(); ++index) {
    at::Tensor &unpacked = task.unpacked[index];
    if (backward->reads[index] && !unpacked.defined()) {
      unpacked = saved[index].live.defined() ? saved[index].live : saved[index].variable.unpack();
      // An unpack hook may return any strides.
      const Layout layout(*program.arguments[index].tensor, symbols);
      TORCH_CHECK(!whyNotPlain(unpacked) && layout.hasTypeAndSizes(unpacked), "a saved ",
                  layout.str(), " came back as ", Layout(unpacked).str());
      if (!layout.hasStrides(unpacked))
        unpacked = copyInto(layout, unpacked, unpacked.device());
    }
    run.slots[index] = isFinal ? std::move(unpacked) : unpacked;
  }
  if (isFinal && !torch::autograd::get_current_graph_task_keep_graph())
    release(task, request, program.spent);
  for (size_t source = 0; source < sources.size(); ++source)
    if (std::optional<at::Tensor> &cotangent = task.cotangents[source])
      run.slots[saved.size() + source] = request.last ? std::move(*cotangent) : *cotangent;

  edge_list edges;
  if (program.autograd) {
    for (unsigned input : program.autograd->inputs) {
      const std::optional<unsigned> source = program.arguments[input].edgeOfSource;
      edges.push_back(source ? edgeInto(*source)
                             : torch::autograd::impl::gradient_edge(run.slots[input]));
    }
  }
  std::vector<at::Tensor> originals(run.slots.size());
  for (size_t index = 0; index < saved.size(); ++index)
    if (request.differentiable || saved[index].live.defined())
      originals[index] = run.slots[index];
  variable_list gradients = backward->call(std::move(run), originals, std::move(edges));
  for (size_t target = 0; target < outlets.size(); ++target)
    if (request.targets[target] == Need::Now)
      task.gradients[target] = std::move(gradients[target]);
  task.finished = request.last;
  if (task.finished)
    task.effects.clear();
}

void Frame::computeEach(Task &task, std::span<const unsigned> targets) {
  std::optional<Batch> batch;
  for (const std::optional<at::Tensor> &cotangent : task.cotangents)
    if (cotangent)
      batch = std::max(batch, Batch::of(*cotangent));
  if (!batch || batch->size == 0)
    return compute(task, requestFor(task, targets));
  std::map<size_t, variable_list> gradients;
  for (int64_t position = 0; position < batch->size; ++position) {
    Task part = task;
    part.isRepeated |= position + 1 < batch->size;
    for (std::optional<at::Tensor> &cotangent : part.cotangents)
      if (cotangent)
        cotangent = batch->select(*cotangent, position);
    computeEach(part, targets);
    for (size_t target = 0; target < outlets.size(); ++target)
      if (const std::optional<at::Tensor> &gradient = part.gradients[target];
          gradient && !task.gradients[target])
        gradients[target].push_back(*gradient);
    task.unpacked = std::move(part.unpacked); // a checkpoint unpacks each value only once
    task.finished = part.finished;
  }
  for (const auto &[target, parts] : gradients)
    task.gradients[target] = parts.front().defined() ? batch->stack(parts) : at::Tensor();
}

variable_list Frame::deliver(std::span<const unsigned> targets, bool alwaysObserved) {
  const std::scoped_lock lock(mutex);
  variable_list gradients(targets.size());
  Task &task = currentTask();
  // A result's gradient from inside the trace takes the long way only if someone is watching.
  const unsigned first = targets.front(), output = first - autograd.inputs.size();
  const bool isResult = first >= autograd.inputs.size();
  if (isResult && !alwaysObserved && !isObserved(first))
    return gradients;
  if (!task.finished)
    computeEach(task, targets);
  if (isResult)
    task.delivered[output] = true;
  for (size_t edge = 0; edge < gradients.size(); ++edge)
    if (std::optional<at::Tensor> &gradient = task.gradients[targets[edge]])
      gradients[edge] = std::move(*gradient);
  return gradients;
}

} // namespace trace
