// Runs on the CPU, and again as GPU programs on the stand-in driver. `./dev sanitize thread`
// watches.
#include "Harness.h"

#include "trace/Runtime/Cuda.h"

#include <latch>
#include <thread>

namespace trace {
namespace {

/// Returns `scale * x * x` and `x * w - sum(x)`, which takes several kernels on a GPU.
Function twoResults(int scale) {
  const std::string source = c10::str(R"(
    !t = tensor<?xf32>
    trace.func @f(%x: !t {trace.requires_grad}, %w: !t {trace.requires_grad}) -> (!t, !t) {
      %scale = trace.full_like %x, )",
                                      scale, R"(.0 : !t
      %square = trace.mul %x, %x : !t
      %first = trace.mul %square, %scale : !t
      %product = trace.mul %x, %w : !t
      %sum = trace.reduce sum %x : !t -> tensor<1xf32>
      %all = trace.broadcast %sum : tensor<1xf32> -> !t
      %second = trace.sub %product, %all : !t
      trace.return %first, %second : !t, !t
    })");
  const Device device = driverUsesHostMemory() ? Device::Cuda : Device::Cpu;
  return Function(withCudaGraphs(compile(source, "test.mlir", {.device = device})));
}

void onEightThreads(const std::function<void(int)> &work) {
  constexpr int count = 8;
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int thread = 0; thread < count; ++thread)
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
}

/// Small whole numbers, whose sums are exact.
at::Tensor operand(int64_t length, int offset) { return leaf(counting({length}) % 5 + offset); }

/// The two results need different backwards.
void check(const Tensors &results, const at::Tensor &x, const at::Tensor &w, int scale,
           int output) {
  const at::Tensor expected = output == 0 ? x * x * scale : x * w - x.sum();
  EXPECT_TRUE(same(results[output], expected));
  EXPECT_TRUE(same(gradients({results[output]}, {x}, {w.detach()}, /*retainGraph=*/true)[0],
                   gradients({expected}, {x}, {w.detach()})[0]));
}

TEST(ThreadTest, OneFunctionServesAll) {
  const Function function = twoResults(3);
  onEightThreads([&](int thread) {
    for (int step = 0; step < 12; ++step) {
      const int length = (step % 4 == 0 ? 40000 : 1) + thread * 100 + step; // some are pooled
      const at::Tensor x = operand(length, 0), w = operand(length, thread);
      check(function({x, w}), x, w, 3, (thread + step) % 2);
      if (step == thread)
        emptyBufferPool();
    }
  });
}

TEST(ThreadTest, EachCompilesAndDropsItsOwn) {
  onEightThreads([](int thread) {
    const at::Tensor x = operand(50, 0), w = operand(50, 1);
    for (const int scale : {2, 10 + thread})
      check(twoResults(scale)({x, w}), x, w, scale, 0);
  });
}

TEST(ThreadTest, AllRunTheBackwardOfOneCall) {
  const at::Tensor x = operand(50, 0), w = operand(50, 1);
  const Tensors results = twoResults(3)({x, w});
  onEightThreads([&](int thread) {
    for (int step = 0; step < 20; ++step)
      check(results, x, w, 3, (thread + step) % 2);
  });
}

} // namespace
} // namespace trace
