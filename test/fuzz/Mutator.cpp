// Flipping bytes rarely leaves a trace that verifies. Swapping tokens and lines often does.
#include "Fuzzing.h"

#include "trace/Compiler/Compiler.h"
#include "trace/Dialect/Ops.h"

#include "llvm/ADT/StringExtras.h"

#include <random>

namespace trace {
namespace {

using llvm::StringRef;
using Words = std::vector<std::string>;

Words wordsOf(StringRef text) {
  Words words;
  for (const StringRef word : llvm::split(text, ' '))
    words.push_back(word.str());
  return words;
}

/// Each holds words that can stand for one another. The first is for any number.
std::vector<Words> makeFamilies() {
  std::vector<Words> families = {
      wordsOf("0 0 1 1 2 3 4 7 33 64 1025 70000 -1 -2 ? s0 s1 4294967296 576460752303423488 "
              "9223372036854775807 -9223372036854775808 0.5 nan inf none true false [] [0] [1,1]"),
      wordsOf("f16 bf16 f32 f64 i1 i8 ui8 i16 i32 i64 ui64 index"),
      wordsOf("sum max min prod"),
      wordsOf("s0 s1 s2 0 1 2*s0 s0*s1 s0+1 -s0"),
      wordsOf("none true false 0 1 -1 0.5 [] [0]"),
      wordsOf("trace.requires_grad trace.saved trace.live trace.unversioned"),
      wordsOf("no_grad skip_absent ordered chained in_place sequential partial")};
  Words &callees = families.emplace_back();
  for (const NativeOperator &native : nativeOperators())
    callees.push_back('"' + native.name + '"');
  llvm::sort(callees);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<TraceDialect>();
  Words &ops = families.emplace_back();
  for (const mlir::RegisteredOperationName op : context.getRegisteredOperationsByDialect("trace"))
    ops.push_back(op.getStringRef().str());
  return families;
}

bool isNumber(StringRef token) { return llvm::isDigit(token.front()) || token == "?"; }

/// They add up to the text. A shape's sizes, its `x`s and its element type are apart.
Words tokenize(StringRef text) {
  auto isInName = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; };
  Words tokens;
  while (!text.empty()) {
    const StringRef rest = text.drop_front();
    size_t more = 0;
    if (text.front() == '"')
      more = rest.find('"') + 1;
    else if (llvm::isDigit(text.front()))
      more = rest.find_first_not_of("0123456789.");
    else if (!tokens.empty() && isNumber(tokens.back()))
      more = 0;
    else if (llvm::isAlpha(text.front()) || StringRef("%!#@").contains(text.front()))
      more = rest.find_if_not(isInName);
    tokens.push_back(text.take_front(1 + std::min(more, rest.size())).str());
    text = text.drop_front(tokens.back().size());
  }
  return tokens;
}

class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  std::string mutate(StringRef text) {
    Words tokens = tokenize(text);
    if (tokens.empty())
      return "trace.func @f() { trace.return }";
    const size_t kind = below(10);
    if (kind < 6)
      swapToken(tokens, /*everywhere=*/kind < 3);
    else if (kind < 8)
      insertOp(tokens);
    else if (kind < 9)
      addAttribute(tokens);
    else
      return moveLine(text);
    return llvm::join(tokens, "");
  }

private:
  size_t below(size_t bound) { return random() % bound; }
  const std::string &oneOf(const Words &words) { return words[below(words.size())]; }

  /// The position of some token that passes the test, or 0.
  size_t find(const Words &tokens, llvm::function_ref<bool(size_t)> test) {
    const auto places = llvm::filter_to_vector(llvm::seq(tokens.size()), test);
    return places.empty() ? 0 : places[below(places.size())];
  }

  /// What could stand in the token's place.
  static Words relativesOf(const std::string &token, const Words &tokens) {
    static const std::vector<Words> families = makeFamilies();
    Words relatives;
    if (token.front() == '%' || token.front() == '!')
      llvm::copy_if(tokens, std::back_inserter(relatives),
                    [&](const std::string &other) { return other.front() == token.front(); });
    for (const Words &family : llvm::reverse(families))
      if (relatives.empty() &&
          (isNumber(token) ? &family == families.data() : llvm::is_contained(family, token)))
        relatives = family;
    return relatives;
  }

  void swapToken(Words &tokens, bool everywhere) {
    for (size_t attempt = 0; attempt < 50; ++attempt) {
      std::string &token = tokens[below(tokens.size())];
      const Words relatives = relativesOf(token, tokens);
      if (relatives.empty() || token == "trace.func" || token == "trace.return")
        continue;
      if (everywhere && token.front() != '%')
        std::ranges::replace(tokens, std::string(token), oneOf(relatives));
      else
        token = oneOf(relatives);
      return;
    }
  }

  /// Passes a result through one more op. The type that ends its line is usually its own.
  void insertOp(Words &tokens) {
    static const Words ops = {
        "trace.exp %v : T",
        "trace.detach %v : T",
        "trace.copy %v : T",
        "trace.mul %v, %v : T",
        "trace.hook %v : T",
        "trace.hook in_place %v : T",
        "trace.full_like %v, 1.0 : T",
        "trace.with_edge %v, %v : T",
        "trace.accumulate %v, %v : T",
        "trace.gate %v : T if(%v : T)",
        "trace.reentry %v at 0 : T",
        "trace.junction 0 of %v, %v : T",
        "trace.scan sum %v dim 0 : T",
        "trace.reshape %v : T -> T",
        "trace.aten \"aten::alias\"(%v) : (T) -> T",
        "trace.neg %v : T trace.store %w into %v : T",
        "trace.opaque_call \"f\"(%v) : (T) -> T",
        "trace.library_call \"aten::tan\"(%v) {reason = \"\"} : (T) -> T",
        "trace.grad outputs(%v : T) cotangents(%v : T) inputs(%v : T)",
        "trace.hook %v : T bwd(%g: T) {\n%h = trace.neg %g : T\ntrace.yield %h : T\n}",
        ("trace.autograd_function_apply(%v) : (T) -> T fwd(%a: T) {\n%b = trace.neg %a : T\n"
         "trace.yield %b, %a : T, T\n} bwd(%a: T, %g: T) {\n%h = trace.mul %a, %g : T\n"
         "trace.yield %h : T\n}")};
    const size_t at = find(tokens, [&](size_t i) {
      return tokens[i].front() == '%' && i + 2 < tokens.size() && tokens[i + 2] == "=";
    });
    const auto end = std::find(tokens.begin() + ptrdiff_t(at), tokens.end(), "\n");
    if (end == tokens.end())
      return;
    const std::string line = llvm::join(tokens.begin() + ptrdiff_t(at), end, "");
    const StringRef last = StringRef(line).rsplit(" : ").second;
    const std::string type = (last.contains("-> ") ? last.rsplit("-> ").second : last).str();
    const std::string result = tokens[at], renamed = "%m" + std::to_string(below(1000000));
    Words added = tokenize("\n%w = " + oneOf(ops) + "\n");
    std::ranges::replace(added, "%v", renamed);
    std::ranges::replace(added, "%w", result);
    std::ranges::replace(added, "T", type);
    tokens[at] = renamed;
    *end = llvm::join(added, "");
  }

  void addAttribute(Words &tokens) {
    static const Words onOps = {
        "{trace.recompute = 0} :", "{trace.keep_precision} :", "{no_grad} :"};
    static const Words onArguments = {"trace.requires_grad, trace.saved",
                                      "trace.requires_grad, trace.live", "trace.live",
                                      "trace.requires_grad, trace.strides = #trace.sizes<[0]>",
                                      "trace.requires_grad, trace.strides = #trace.sizes<[1, 7]>"};
    const bool onOp = below(2) == 0;
    const size_t at = find(tokens, [&](size_t i) {
      return onOp ? i > 0 && tokens[i - 1] == " " && tokens[i] == ":"
                  : tokens[i] == "trace.requires_grad";
    });
    if (at > 0)
      tokens[at] = oneOf(onOp ? onOps : onArguments);
  }

  /// Deletes, copies or moves a line.
  std::string moveLine(StringRef text) {
    auto lines = llvm::to_vector(llvm::split(text, '\n'));
    const size_t kind = below(3), from = below(lines.size());
    const StringRef line = lines[from];
    if (kind != 0)
      lines.erase(lines.begin() + from);
    if (kind != 1)
      lines.insert(lines.begin() + below(lines.size() + 1), line);
    return llvm::join(lines, "\n");
  }

  std::mt19937 random;
};

} // namespace
} // namespace trace

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t maxSize, unsigned seed) {
  return trace::Mutator(seed).mutate({data, size}).copy(data, maxSize);
}
