// Sizes that parse survive printing and encoding, and their arithmetic agrees with their values.
#include "Fuzzing.h"

#include "trace/Dialect/Ops.h"
#include "trace/Program/Encoding.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace trace;

namespace {

std::optional<Sizes> parse(const std::string &text) {
  static std::optional<mlir::MLIRContext> context;
  if (static unsigned uses = 0; uses++ % 4096 == 0) { // it never frees an attribute
    context.emplace(mlir::MLIRContext::Threading::DISABLED).loadDialect<TraceDialect>();
  }
  const mlir::ScopedDiagnosticHandler quiet(&*context, [](mlir::Diagnostic &) {});
  auto sizes = llvm::dyn_cast_if_present<SizesAttr>(
      mlir::parseAttribute("#trace.sizes<" + text + ">", &*context));
  return sizes ? std::optional(sizes.getValues()) : std::nullopt;
}

} // namespace

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  const std::optional<Sizes> sizes = parse({data, size});
  if (!sizes || sizes->empty())
    return 0;
  expect(parse(str(*sizes)) == sizes, str(*sizes) + " does not parse back");
  expect(decode<Sizes>(encode(*sizes)) == sizes, str(*sizes) + " does not decode back");

  const Size &a = sizes->front(), &b = sizes->back();
  std::vector<int64_t> symbols(std::max(a.symbolCount(), b.symbolCount()));
  std::iota(symbols.begin(), symbols.end(), 2);
  auto valueOf = [&](const Size &x) { return uint64_t(x.evaluate(symbols)); };
  expect(valueOf(a - b) == valueOf(a) - valueOf(b), "the difference is wrong");
  expect(valueOf(a * b) == valueOf(a) * valueOf(b), "the product is wrong");
  if (const std::optional<Size> quotient = a.dividedBy(b))
    expect(*quotient * b == a, "the quotient is wrong");
  return 0;
}
