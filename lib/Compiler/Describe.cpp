#include "trace/Compiler/Describe.h"
#include "Session.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <chrono>
#include <set>

using namespace mlir;
namespace json = llvm::json;

namespace trace {
namespace {

using Lines = std::set<std::pair<StringRef, unsigned>>;

/// A file's name can be any bytes, and JSON cannot.
std::string validText(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

void addLines(Location location, Lines &lines) {
  location->walk([&](Location part) {
    if (auto line = dyn_cast<FileLineColLoc>(part))
      lines.emplace(line.getFilename(), line.getLine());
    return WalkResult::advance();
  });
}

json::Array toJson(const Lines &lines) {
  json::Array array;
  for (auto [file, line] : lines)
    array.push_back(json::Array{validText(file), line});
  return array;
}

json::Array linesOf(Location location) {
  Lines lines;
  addLines(location, lines);
  return toJson(lines);
}

/// What a kernel computes. Lowering removes its body, so this is read right after fusion.
json::Object describeBody(KernelOp kernel) {
  llvm::SmallSetVector<StringRef, 8> ops;
  Lines lines;
  for (Operation &op : kernel.getBody().front().without_terminator()) {
    if (isa<FullOp, BroadcastOp>(op)) // constants are shared, and so are their lines
      continue;
    auto reduce = dyn_cast<ReduceOp>(op);
    ops.insert(reduce ? stringifyEnum(reduce.getKind()) : op.getName().stripDialect());
    addLines(op.getLoc(), lines);
  }
  if (ops.empty()) {
    ops.insert(kernel.getIns().empty() ? "fill" : "copy");
    addLines(kernel.getLoc(), lines);
  }
  json::Array names;
  for (StringRef name : ops)
    names.push_back(name.str());
  return json::Object{{"ops", std::move(names)}, {"lines", toJson(lines)}};
}

Value withoutViews(Value value) {
  while (auto view = value.getDefiningOp<ViewOp>())
    value = view.getBuffer();
  return value;
}

/// One direction, from the start of its compilation to its lowered trace.
class Direction {
public:
  using Seconds = llvm::MapVector<StringRef, double>;

  Direction(Session &session, ModuleOp module, bool isBackward, Seconds &seconds)
      : func(*module.getOps<FuncOp>().begin()) {
    auto start = std::chrono::steady_clock::now();
    session.afterStage = [&](StringRef stage) {
      const auto now = std::chrono::steady_clock::now();
      seconds[stage] += std::chrono::duration<double>(now - std::exchange(start, now)).count();
      if (stage == "fuse")
        bodies = llvm::map_to_vector(func.getOps<KernelOp>(), describeBody);
    };
    compiled = session.compile(module, isBackward);
    session.afterStage("machine code");
    session.afterStage = nullptr;
    for (Operation &op : func.getBody().front().without_terminator())
      if (!isa<EmptyOp, ViewOp, NoneOp, AssertOp, SeedOp, RegisterAutogradOp>(op))
        numbers.insert({&op, numbers.size()});
  }

  /// The first `savedCount` arguments are saved values.
  json::Array steps(unsigned savedCount) {
    json::Array found;
    json::Object *body = bodies.begin();
    for (Operation *op : llvm::make_first_range(numbers)) {
      json::Object step =
          isa<KernelOp>(op) ? std::move(*body++) : json::Object{{"lines", linesOf(op->getLoc())}};
      name(op, step);
      std::set<unsigned> after, reads;
      for (Value operand : llvm::map_range(op->getOperands(), withoutViews)) {
        if (const std::optional<unsigned> producer = producerOf(operand))
          after.insert(*producer);
        else if (auto given = dyn_cast<BlockArgument>(operand);
                 given && given.getArgNumber() < savedCount)
          reads.insert(given.getArgNumber());
      }
      step["after"] = json::Array(after);
      step["reads"] = json::Array(reads);
      found.push_back(std::move(step));
    }
    return found;
  }

  json::Array savedValues() {
    RegisterAutogradOp registration = registrationOf(func);
    const Hints hints(func);
    llvm::DenseSet<Value> counted;
    json::Array found;
    for (Value value : registration.getSaved()) {
      // A view keeps all of its buffer alive.
      const Value buffer = withoutViews(value);
      const bool isNew = counted.insert(buffer).second;
      const int64_t bytes =
          isNew ? hints(product(sizesOf(buffer)) * bytesOf(elementOf(buffer))) : 0;
      found.push_back(json::Object{{"dtype", llvm::formatv("{0}", elementOf(value)).str()},
                                   {"sizes", json::Array(hints(sizesOf(value)))},
                                   {"bytes", bytes},
                                   {"producer", producerOf(buffer)}});
    }
    return found;
  }

  Compiled compiled;

private:
  static void name(Operation *op, json::Object &step) {
    auto set = [&](StringRef kind, const Twine &name, StringRef reason) {
      step["kind"] = kind;
      step["name"] = validText(name.str());
      step["reason"] = validText(reason);
    };
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](KernelOp kernel) { set("kernel", kernel.getEntryAttr().getValue(), ""); })
        .Case([&](OpaqueCallOp call) { set("opaque call", call.getCallee(), "it stays Python"); })
        .Case([&](LibraryCallOp call) { set("library call", call.getCallee(), call.getReason()); })
        .Case([&](MatmulOp matmul) {
          set("library call", sizesOf(matmul.getType()).size() == 2 ? "aten::mm" : "aten::bmm",
              "it is a matmul");
        })
        .Default([&](Operation *) { set("library call", op->getName().getStringRef(), ""); });
  }

  std::optional<unsigned> producerOf(Value buffer) const {
    const auto *found = numbers.find(buffer.getDefiningOp());
    return found == numbers.end() ? std::nullopt : std::optional(found->second);
  }

  FuncOp func;
  SmallVector<json::Object> bodies;
  llvm::MapVector<Operation *, unsigned> numbers;
};

/// The backward of a training step: from contiguous cotangents of the outputs to all the inputs.
BackwardRequest usualRequest(const Autograd &autograd) {
  BackwardRequest request{.delivered = std::vector<bool>(autograd.outputs.size())};
  for (auto [source, spec] : llvm::enumerate(autograd.sources)) {
    const bool isOutput = source < autograd.outputs.size();
    const auto order = llvm::seq<unsigned>(spec.sizes.size());
    request.reached.push_back(isOutput);
    request.sources.emplace_back();
    if (isOutput)
      request.sources.back() = {{order.begin(), order.end()}, std::vector<bool>(order.size())};
  }
  request.targets.assign(autograd.inputs.size(), BackwardRequest::Need::Now);
  request.targets.insert(request.targets.end(), autograd.outputs.size(),
                         BackwardRequest::Need::Passing);
  return request;
}

} // namespace

std::string describeAsJson(std::string_view source, const CompileOptions &options) {
  CompileOptions current = options;
  Session session(current);
  Direction::Seconds seconds;
  const OwningOpRef<ModuleOp> module = session.parse(source, "trace");
  Direction forward(session, *module, /*isBackward=*/false, seconds);
  json::Object description{
      {"forward", forward.steps(0)}, {"saved", json::Array()}, {"backward", json::Array()}};
  if (const std::optional<Autograd> &autograd = forward.compiled.program.autograd) {
    current.passes.clear();
    const BackwardVariant variant =
        specialize(forward.compiled.backward, usualRequest(*autograd), session.workspace->context);
    description["saved"] = forward.savedValues();
    description["backward"] = Direction(session, *variant.module, /*isBackward=*/true, seconds)
                                  .steps(autograd->saved.size());
  }
  json::Array stages;
  for (auto [stage, time] : seconds)
    stages.push_back(json::Array{stage, time});
  description["seconds"] = std::move(stages);
  return llvm::formatv("{0}", json::Value(std::move(description)));
}

} // namespace trace
