// How compiled functions behave in PyTorch's autograd engine.
#include "Harness.h"

#include <fstream>

namespace trace {
namespace {

Function squareAndScale() {
  return compiled(R"(
    trace.func @f(%x: !t {trace.requires_grad}, %w: !t {trace.requires_grad}) -> (!t, !t) {
      %square = trace.mul %x, %x : !t
      %scaled = trace.mul %x, %w : !t
      trace.return %square, %scaled : !t, !t
    })");
}

class AutogradTest : public testing::Test {
protected:
  const at::Tensor x = leaf(floats({1, 2, 3})), w = leaf(floats({4, 5, 6}));
  const at::Tensor ones = floats({1, 1, 1});
};

constexpr std::string_view versionError = "modified by an inplace operation";

TEST(CustomFunctionTest, DoubleKeepsItsWrongBackward) {
  const Function function = compiled(
      (std::ostringstream() << std::ifstream(TRACE_EXAMPLES "/double.mlir").rdbuf()).str());
  const at::Tensor x = leaf(counting({2, 2}, at::kBFloat16)), cotangent = x.detach() / -3;
  const at::Tensor y = function({x})[0];
  EXPECT_TRUE(same(y, x * 2));
  EXPECT_TRUE(same(gradients({y}, {x}, {cotangent})[0], cotangent));
}

TEST_F(AutogradTest, ResultsHaveAHistoryOnlyIfOneIsNeeded) {
  const Function function = squareAndScale();
  EXPECT_TRUE(function({x, w})[0].requires_grad());
  EXPECT_FALSE(function({x.detach(), w.detach()})[0].requires_grad());
  const at::NoGradGuard noGrad;
  EXPECT_FALSE(function({x, w})[0].requires_grad());
}

TEST_F(AutogradTest, GradientsFlowThroughEagerOpsOnBothSides) {
  squareAndScale()({x * 2, w})[1].mul(10).sum().backward();
  EXPECT_TRUE(same(x.grad(), w * 20));
  EXPECT_TRUE(same(w.grad(), x * 20));
}

TEST_F(AutogradTest, AnUnusedOutputLeavesItsInputsGradientUndefined) {
  const Tensors found = gradients({squareAndScale()({x, w})[0]}, {x, w}, {ones});
  EXPECT_TRUE(same(found[0], x * 2));
  EXPECT_FALSE(found[1].defined());
}

TEST_F(AutogradTest, AnUnusedOutputIsSkippedRatherThanMultipliedByZero) {
  const at::Tensor infinite = leaf(ones * INFINITY);
  EXPECT_TRUE(same(gradients({squareAndScale()({x, infinite})[0]}, {x}, {ones})[0], x * 2));
}

TEST_F(AutogradTest, ASecondBackwardNeedsARetainedGraph) {
  const Tensors y = squareAndScale()({x, w});
  for (const bool retainGraph : {true, false})
    EXPECT_TRUE(same(gradients(y, {x, w}, {ones, ones}, retainGraph)[0], x * 2 + w));
  EXPECT_TRUE(throwsWith("backward through the graph a second time",
                         [&] { gradients(y, {x, w}, {ones, ones}); }));
}

TEST_F(AutogradTest, TheBackwardCanBeDifferentiated) {
  const at::Tensor first = torch::autograd::grad({squareAndScale()({x, w})[0]}, {x}, {w},
                                                 /*retain_graph=*/true, /*create_graph=*/true)[0];
  EXPECT_TRUE(same(first, 2 * x * w));
  const Tensors second = gradients({first}, {x, w}, {ones});
  EXPECT_TRUE(same(second[0], 2 * w));
  EXPECT_TRUE(same(second[1], 2 * x));
}

TEST_F(AutogradTest, OverwritingASavedInputIsAnError) {
  const Tensors y = squareAndScale()({x, w});
  x.detach().add_(1);
  EXPECT_TRUE(throwsWith(versionError, [&] { gradients({y[0]}, {x}, {ones}); }));
}

TEST_F(AutogradTest, WhatEagerSavesIsCheckedEvenIfItIsNotRead) {
  const Function function = compiled(R"(
    trace.func @f(%x: !t {trace.requires_grad}, %w: !t {trace.saved}) -> (!t {trace.saved}) {
      %y = trace.add %x, %w : !t
      trace.return %y : !t
    })");
  for (const bool overwritesResult : {false, true}) {
    const at::Tensor y = function({x, w.detach()})[0];
    (overwritesResult ? y : w).detach().add_(1);
    EXPECT_TRUE(throwsWith(versionError, [&] { gradients({y}, {x}, {ones}); }));
  }
}

TEST_F(AutogradTest, WhatEagerDoesNotSaveMayBeOverwritten) {
  const Function function = compiled(R"(
    trace.func @f(%x: !t {trace.requires_grad}, %mask: !t) -> !t {
      %scale = trace.neg %mask : !t
      %y = trace.mul %x, %scale : !t
      trace.return %y : !t
    })");
  const at::Tensor mask = floats({7, 8, 9}), y = function({x, mask})[0];
  mask.zero_();
  y.detach().zero_();
  EXPECT_TRUE(same(gradients({y}, {x}, {ones})[0], floats({-7, -8, -9})));
}

} // namespace
} // namespace trace
