// The nodes that stand for one call in PyTorch's graph. Gradients enter at a source for each
// differentiable result, and leave at sinks, so that the graph has just the edges that eager's
// would. The nodes only route: the `Frame` that they share runs one fused backward for them all.
#pragma once

#include <torch/csrc/autograd/function.h>

#include <span>

namespace trace {

class Frame;

/// PyTorch changed the kind of pointer that holds a node.
using NodePointer = decltype(torch::autograd::Edge::function);

constexpr bool nodesAreShared = std::is_same_v<NodePointer, std::shared_ptr<torch::autograd::Node>>;

/// A node that any thread may drop at any time, unless the running backward holds it.
template <class Kind> class WeakNode {
public:
  WeakNode() = default;
  WeakNode(const NodePointer &owner) : weak(owner), node(static_cast<Kind *>(owner.get())) {}

  NodePointer lock() const { return weak.lock(); }
  Kind *get() const { return weak.expired() ? nullptr : node; }

private:
  std::conditional_t<nodesAreShared, std::weak_ptr<torch::autograd::Node>,
                     c10::weak_intrusive_ptr<torch::autograd::Node>>
      weak{NodePointer()};
  Kind *node = nullptr;
};

/// Whether the running backward will call the node, which may be null or dying.
bool willRun(torch::autograd::Node *node);

template <class Node> class OwnsFrame : public Node {
public:
  OwnsFrame(std::shared_ptr<Frame> frame, torch::autograd::edge_list edges)
      : Node(std::move(edges)), frame(std::move(frame)) {}

  /// An intrusive node's destructor waits for the frame's weak reference, and this runs instead.
  /// A shared node has no such method to override.
  // NOLINTNEXTLINE(modernize-use-override,portability-template-virtual-member-function)
  void release_resources() {
    Node::release_resources();
    frame.reset();
  }

protected:
  std::shared_ptr<Frame> frame;
};

class FrameNode : public OwnsFrame<torch::autograd::Node> {
public:
  using OwnsFrame::OwnsFrame;

  void compiled_args(torch::autograd::CompiledNodeArgs &arguments) const final;
  torch::autograd::variable_list apply_with_saved(const torch::autograd::variable_list &cotangents,
                                                  torch::autograd::SwapSavedVariables &saved) final;

protected:
  /// What a node does, as data, so that one captured backward serves any frame.
  struct Route {
    std::optional<unsigned> source;
    c10::SmallVector<unsigned, 4> targets;
    size_t edges = 0;
    /// A captured graph adds up what meets at a node, and cannot always add an undefined tensor.
    bool isCaptured = false;

    torch::autograd::variable_list follow(Frame &frame,
                                          const torch::autograd::variable_list &cotangents) const;
  };
  virtual Route route() const = 0;
  torch::autograd::variable_list apply(torch::autograd::variable_list &&cotangents) final {
    return route().follow(*frame, cotangents);
  }

private:
  /// How a captured backward finds the frame: a tensor that holds its address.
  mutable at::Tensor handle;
};

class SourceNode final : public FrameNode {
public:
  SourceNode(std::shared_ptr<Frame> frame, torch::autograd::edge_list edges, unsigned source)
      : FrameNode(std::move(frame), std::move(edges)), source(source) {}

  std::string name() const override { return "TraceBackward"; }
  /// Whether a hook, `retain_grad` or `autograd.grad` will look at the gradient that arrives here.
  bool isObserved();

private:
  Route route() const override { return {source, {}, num_outputs()}; }

  const unsigned source;
};

class SinkNode final : public FrameNode {
public:
  SinkNode(std::shared_ptr<Frame> frame, torch::autograd::edge_list edges,
           std::span<const unsigned> targets)
      : FrameNode(std::move(frame), std::move(edges)), targets(targets.begin(), targets.end()) {}

  std::string name() const override { return "TraceGradients"; }

  /// The target of each edge.
  const c10::SmallVector<unsigned, 4> targets;

private:
  Route route() const override { return {std::nullopt, targets, num_outputs()}; }
};

/// Makes a node that takes one gradient of this type and these sizes.
template <class Kind, class Pointer = NodePointer, class... Arguments>
Pointer makeNode(const at::TensorOptions &options, c10::IntArrayRef sizes,
                 Arguments &&...arguments) {
  Pointer node;
  if constexpr (nodesAreShared) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks)
    node = Pointer(new Kind(std::forward<Arguments>(arguments)...),
                   [](auto *dead) { deleteNode(dead); });
  } else {
    node = c10::make_intrusive<Kind>(std::forward<Arguments>(arguments)...);
  }
  node->add_input_metadata(options, c10::fromIntArrayRefKnownNonNegative(sizes),
                           /*is_tensor_subclass=*/false,
                           /*is_nested=*/false, options.dtype().toScalarType());
  return node;
}

} // namespace trace
