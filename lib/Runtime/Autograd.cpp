#include "Autograd.h"
#include "Frame.h"

#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/graph_task.h>

namespace trace {

using torch::autograd::variable_list;

namespace {

/// What `autograd.grad`, or `backward(inputs=...)`, has planned for the node, or null.
const torch::autograd::GraphTask::ExecInfo *planFor(torch::autograd::Node *node) {
  const auto *plans = torch::autograd::get_current_graph_task_exec_info();
  const auto found = plans->find(node);
  return found == plans->end() ? nullptr : &found->second;
}

/// `set_override_stale_capture_stream` moves a node to the capturing stream, but only one that is
/// given a gradient. Whether it has moved the running node.
bool isOnAnotherStream(c10::Device device) {
  if (device.is_cpu())
    return false;
  const NodePointer node = torch::autograd::get_current_node();
  return node && node->stream() != c10::impl::getDeviceGuardImpl(device.type())->getStream(device);
}

} // namespace

bool willRun(torch::autograd::Node *node) {
  if (torch::autograd::get_current_graph_task_exec_info()->empty())
    return torch::autograd::get_current_graph_task_nodes_in_graph()->contains(node);
  const auto *plan = planFor(node);
  return plan && plan->needed_;
}

bool SourceNode::isObserved() {
  const auto *plan = planFor(this);
  return (plan && plan->captures_) || !tensor_pre_hooks().empty() ||
         !retains_grad_hooks().empty() || !pre_hooks().empty() || !post_hooks().empty();
}

variable_list FrameNode::Route::follow(Frame &frame, const variable_list &cotangents) const {
  TORCH_CHECK(torch::autograd::get_current_graph_task_nodes_in_graph(),
              "a node of Trace's can only be run by backward() or autograd.grad()");
  if (!source)
    return frame.deliver(targets, isCaptured);
  frame.receive(*source, cotangents.front());
  const bool needsValues = isCaptured || isOnAnotherStream(frame.device);
  return variable_list(edges, needsValues ? at::zeros({}, frame.device) : at::Tensor());
}

} // namespace trace
