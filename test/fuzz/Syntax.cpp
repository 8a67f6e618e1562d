// A trace that verifies prints as text that means the same, and compiles or gets a diagnostic.
#include "Fuzzing.h"

#include "trace/Compiler/Describe.h"
#include "trace/Compiler/Module.h"

using namespace trace;

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  const std::string_view source(data, size);
  std::string printed;
  try {
    printed = Module(source, "input").str();
  } catch (const CompileError &) {
    return 0;
  }
  expect(Module(printed, "input").str() == printed, "it prints differently the second time");

  constexpr std::array passes = {"",
                                 "",
                                 "",
                                 "trace-autocast",
                                 "trace-rematerialize",
                                 "trace-differentiate,trace-check-finite"};
  const size_t choice = std::hash<std::string_view>()(source);
  try {
    describeAsJson(source, {.device = choice % 4 == 0 ? Device::Cuda : Device::Cpu,
                            .passes = passes[choice / 8 % passes.size()],
                            .verify = choice / 4 % 2 == 0});
  } catch (const CompileError &error) {
    expect(llvm::StringRef(error.what()).contains("error: "),
           std::string("this error has no place: ") + error.what());
  }
  return 0;
}
