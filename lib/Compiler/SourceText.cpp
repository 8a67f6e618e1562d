#include "SourceText.h"

#include "trace/Dialect/Types.h"
#include "trace/Program/Program.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace mlir;

namespace trace {
namespace {

constexpr size_t maxMebibytes = 128, maxBracketDepth = 256;

/// Looks outside strings and comments for what would crash or stall MLIR's parser.
void checkText(StringRef text, StringRef name) {
  auto refuse = [&](size_t at, const Twine &reason) {
    throw CompileError(
        (name + ":" + Twine(text.take_front(at).count('\n') + 1) + ": error: " + reason).str());
  };
  size_t depth = 0;
  int64_t dims = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const StringRef rest = text.drop_front(at);
    // MLIR reads `1x1x1...` in quadratic time. The verifier sees to ranks that are only just over.
    if (!llvm::isDigit(rest.front()))
      dims = rest.front() == 'x' && at > 0 && llvm::isDigit(text[at - 1]) ? dims + 1 : 0;
    if (dims > 2 * maxRank)
      refuse(at, "a type has a rank above " + Twine(2 * maxRank) + ", but the limit is " +
                     Twine(maxRank));
    if (rest.starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (rest.starts_with("->")) {
      ++at;
    } else if (rest.front() == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\' ? 1 : 0;
    } else if (StringRef(")]}>").contains(rest.front())) {
      depth -= depth > 0 ? 1 : 0;
    } else if (StringRef("([{<").contains(rest.front()) && ++depth > maxBracketDepth) {
      refuse(at, "brackets nest more than " + Twine(maxBracketDepth) + " deep");
    } else if (rest.starts_with("array<index")) {
      refuse(at, "an array cannot hold 'index'; use 'i64'");
    }
  }
}

} // namespace

StringRef parsablePart(StringRef source, StringRef name) {
  if (source.size() > maxMebibytes << 20)
    throw CompileError(llvm::formatv("{0}: error: it is longer than {1} MiB", name, maxMebibytes));
  source.consume_front("\xEF\xBB\xBF");
  if (!isBytecode({source, name}))
    checkText(source, name);
  return source;
}

} // namespace trace
