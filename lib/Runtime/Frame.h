#pragma once

#include "Autograd.h"
#include "Executable.h"

#include <torch/csrc/autograd/saved_variable.h>

namespace trace {

/// What one call leaves for its backward: the saved values, and the nodes that stand for it.
class Frame : public std::enable_shared_from_this<Frame> {
public:
  Frame(std::shared_ptr<const Executable> executable, const Run &run);

  /// Gives the run's differentiable results their history, and updates the views that
  /// `isCopiedToView`.
  static std::shared_ptr<Frame> attach(std::shared_ptr<const Executable> executable, Run &run,
                                       c10::ArrayRef<at::Tensor> originals,
                                       torch::autograd::edge_list edges);
  /// Whether it is a view's new value and history, which only autograd's copy can give its base.
  bool isCopiedToView(unsigned result, c10::ArrayRef<at::Tensor> originals) const;
  /// Keeps what the backward needs. Arguments must have been overwritten by now.
  void save(Run &run, c10::ArrayRef<at::Tensor> originals);

  void receive(unsigned source, at::Tensor cotangent);
  /// The gradients for a sink's targets. Once every cotangent is in, they are all computed at once.
  torch::autograd::variable_list deliver(std::span<const unsigned> targets, bool alwaysObserved);

  const c10::Device device;

private:
  struct Saved {
    torch::autograd::SavedVariable variable;
    /// Instead, for an argument that the backward reads as it is by then.
    at::Tensor live;
  };
  struct VersionCheck {
    c10::VariableVersion counter;
    uint32_t expected;
    const TensorSpec *spec;
  };
  /// The sinks of one target: one for the results' gradients, and one for second derivatives.
  struct Outlet {
    WeakNode<SinkNode> first, second;
    unsigned position = 0;
    /// For a result that was copied to a view. As in eager, its gradient from inside the trace
    /// goes through the view's node and its base's, which may have hooks.
    bool leadsToView = false;
    /// For an input that only the backward reads, and which so has no first sink.
    torch::autograd::Edge edge;
  };
  /// One run of the engine. With `retain_graph` there can be several, even at once.
  struct Task {
    std::vector<std::optional<at::Tensor>> cotangents, gradients;
    std::vector<at::Tensor> unpacked;
    std::vector<bool> delivered;
    std::map<unsigned, std::vector<at::Tensor>> effects;
    bool finished = false;
    /// Whether it is one position of a batch, and others follow.
    bool isRepeated = false;
  };

  using Nodes = c10::SmallVector<NodePointer, 4>;
  void attachOutput(unsigned source, Run &run, c10::ArrayRef<at::Tensor> originals, Nodes &kept);
  torch::autograd::Edge edgeInto(unsigned source);
  NodePointer sourceNode(unsigned source);
  NodePointer sinkNode(unsigned target, bool secondOrder);
  NodePointer addSink(std::span<const unsigned> targets, torch::autograd::edge_list edges,
                      bool secondOrder);

  Task &currentTask();
  bool isSettled(const Task &task, unsigned source) const;
  bool isWanted(unsigned target) const;
  /// For a result whose sink is in the running task.
  bool isObserved(unsigned target) const;
  BackwardRequest requestFor(Task &task, std::span<const unsigned> targets);
  void compute(Task &task, const BackwardRequest &request);
  /// The same, once for each position if the cotangents are batched.
  void computeEach(Task &task, std::span<const unsigned> targets);
  void release(const Task &task, const BackwardRequest &request, const std::vector<bool> &spent);
  void checkVersions() const;

  const std::shared_ptr<const Executable> executable;
  const Autograd &autograd;
  const Symbols symbols;
  std::recursive_mutex mutex;
  std::vector<Saved> saved;
  std::vector<VersionCheck> versions;
  /// The nodes own the frame.
  std::vector<WeakNode<SourceNode>> sources;
  std::vector<Outlet> outlets;
  /// By the engine's id. The engine owns them, so each ends with its run, even one that fails.
  c10::SmallVector<std::pair<int, std::weak_ptr<Task>>, 1> tasks;
  /// The sources and then the inputs that a backward without `retain_graph` has been through.
  std::vector<bool> consumed;
};

} // namespace trace
