// All that passes from the compiler to the runtime. It names neither MLIR nor LibTorch.
// A new field or kind of instruction goes last, and is named in Encoding.h.
#pragma once

#include "trace/Program/Size.h"

#include <compare>
#include <functional>
#include <memory>
#include <stdexcept>
#include <variant>

namespace trace {

/// What the compiler says about a trace that it cannot compile, with source lines.
struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Why a saved program cannot be read, or a program cannot run on this machine.
struct LoadError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Device : uint8_t { Cpu, Cuda };
enum class ElementType : uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64, U64 };

struct TensorSpec {
  ElementType type;
  Sizes sizes, strides;
};

/// The index of a tensor in a running program. The arguments come first.
using Slot = unsigned;

/// GPU kernels make vector accesses that assume buffers start at a multiple of this.
constexpr unsigned gpuBufferAlignment = 16;

/// Generated code. Its arguments are the buffers' addresses and then every symbol's value.
/// It splits `rows * ceil(extent / chunk)` items of work among its workers.
struct Kernel {
  std::string name;
  Size rows, extent;
  int64_t chunk = 1;
  Size elements;
  /// The exact number of workers, if each writes a partial result; otherwise 0, for any number.
  int64_t workers = 0;

  using CpuEntry = void (*)(const int64_t *arguments, int64_t worker, int64_t workers);
  /// Set by `loadCpuCode`, from the kernel's place in the program's `CpuCode`.
  CpuEntry entry = nullptr;
  uint64_t entryOffset = 0;

  unsigned threadsPerWorker = 1, threadsPerBlock = 1;
};

/// Machine code that runs at any address, once it has those of the functions that it calls.
struct CpuCode {
  struct Import {
    std::string name;
    /// Where in `bytes` the function's address belongs.
    uint64_t offset = 0;
  };
  std::string bytes;
  std::vector<Import> imports;
  /// What it needs beyond baseline x86-64, such as `avx2`.
  std::vector<std::string> features;
  std::shared_ptr<void> mapping;
};

/// A non-tensor argument of an operator, or the place of one of the call's operands.
struct CallArgument {
  struct Operand {
    unsigned index;
  };
  using List = std::vector<CallArgument>;
  std::variant<std::monostate, bool, Size, double, std::string, Operand, List> value;
};

/// With an operand, which the next kernel is the last to read, it takes that one's memory if
/// nothing else holds it.
struct Allocate {
  TensorSpec spec;
};
struct View {
  TensorSpec spec;
  Size offset;
};
struct Launch {
  unsigned kernel;
  /// How many elements into each operand a CPU kernel's buffer starts, or nothing for all zeros.
  Sizes offsets;
};
struct Matmul {
  TensorSpec spec;
};
/// Draws an `i64` from the device's default generator.
struct Seed {
  /// As for a `Call`.
  std::optional<unsigned> effect;
};
struct Assert {
  std::string message;
  bool indexError = false;
};
/// A `trace.library_call`, or with `opaque` a `trace.opaque_call`.
struct Call {
  std::string name;
  bool opaque = false;
  CallArgument::List arguments;
  /// Absent for a result that nothing reads.
  std::vector<std::optional<TensorSpec>> results;
  std::vector<unsigned> mutated;
  /// For a derivative of the operator, the operand count at each lower order.
  std::vector<unsigned> pullbacks;
  std::vector<unsigned> wrt;
  /// Identifies a call with effects across the variants of one backward.
  std::optional<unsigned> effect;
};

struct Instruction {
  std::variant<Allocate, View, Launch, Matmul, Assert, Call, Seed> action;
  std::vector<Slot> operands, results;
  std::vector<Slot> lastUses;
  std::string location;
};

struct Argument {
  /// Absent for an integer argument, which equals `size`.
  std::optional<TensorSpec> tensor;
  Size size;
  bool requiresGrad = false;
  /// Eager saves it, so overwriting it before the backward is an error.
  bool versionChecked = false;
  /// The backward reads it as it is by then.
  bool live = false;
  /// Writing it leaves its version alone, as a write through `.data` does.
  bool unversioned = false;
  /// For a differentiable backward: no tensor, only the gradient edge of this source.
  std::optional<unsigned> edgeOfSource;
};

struct Result {
  /// Absent for a gradient that is `None`.
  std::optional<Slot> slot;
  TensorSpec spec;
  bool versionChecked = false;
  /// The argument that this value overwrites, instead of being returned.
  std::optional<unsigned> writes;
};

/// Which part of a backward to run. Gradients enter at *sources*: the differentiable results,
/// then the saved intermediates. They leave at *targets*: the differentiable arguments, then the
/// differentiable results, for the share that comes from their uses inside the trace.
struct BackwardRequest {
  struct Cotangent {
    /// The dimensions from outermost to innermost, and which of them have stride 0.
    std::vector<unsigned> order;
    std::vector<bool> broadcast;
    bool requiresGrad = false;
    auto operator<=>(const Cotangent &) const = default;

    Sizes strides(Sizes sizes) const;
  };
  enum class Need : uint8_t {
    None,    ///< The engine will not go there.
    Passing, ///< The engine goes there, but this run does not deliver the gradient.
    Now,
  };

  std::vector<std::optional<Cotangent>> sources;
  /// The sources that the engine has run, with or without a cotangent.
  std::vector<bool> reached;
  std::vector<Need> targets;
  /// For each differentiable result, whether its cotangent already includes the inner share.
  std::vector<bool> delivered;
  /// No more cotangents will come, so effects that feed no gradient run now.
  bool last = true;
  /// `create_graph=True`.
  bool differentiable = false;
  auto operator<=>(const BackwardRequest &) const = default;
};

/// A symbol that no argument gives.
struct DerivedSymbol {
  enum class Function : uint8_t { FloorDiv, Max };
  unsigned symbol;
  Function function;
  Size lhs, rhs;
};

struct Program;

struct Autograd {
  std::vector<unsigned> inputs;  ///< indices of arguments
  std::vector<unsigned> outputs; ///< indices of results
  std::vector<Slot> saved;
  /// For each source, its type and the targets that it reaches without passing through a result.
  std::vector<TensorSpec> sources;
  std::vector<std::vector<unsigned>> reaches;
  /// Compiles a backward. Its arguments are the saved values and then a cotangent for each
  /// source; its results are a gradient for each target. Throws `CompileError`.
  std::function<std::shared_ptr<const Program>(const BackwardRequest &)> compileBackward;
  /// Whether every backward expects contiguous cotangents, as a saved program's do.
  bool contiguousCotangents = false;
  /// In these, and in a saved intermediate's `reaches`, the numbers after the targets' stand for
  /// these lists. Written out, those of a deep trace would grow with the square of its depth.
  std::vector<std::vector<unsigned>> bundles;
};

/// The targets that `entries` stand for, in order.
std::vector<unsigned> unbundle(std::vector<unsigned> entries, size_t targetCount,
                               const std::vector<std::vector<unsigned>> &bundles);

struct Program {
  std::string name;
  Device device = Device::Cpu;
  unsigned symbolCount = 0, slotCount = 0;
  std::vector<Argument> arguments;
  std::vector<DerivedSymbol> derived;
  /// Sizes that must not be negative, or a kernel would leave its buffers.
  std::vector<std::pair<Size, std::string>> bounds;
  std::vector<Instruction> instructions;
  std::vector<Result> results;
  std::optional<Autograd> autograd;
  /// For a backward: the saved values that no part of it left unrun would read.
  std::vector<bool> spent;

  std::vector<Kernel> kernels;
  CpuCode cpuCode;
  std::string ptx;
  /// Set by `withCudaGraphs`, never by the compiler.
  bool cudaGraphs = false;
};

} // namespace trace
