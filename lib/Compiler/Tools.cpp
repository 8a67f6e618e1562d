#include "trace/Compiler/Tools.h"
#include "BuildProgram.h"
#include "Plugins.h"
#include "Session.h"
#include "SourceText.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

namespace trace {
namespace {

/// Removes each `--load-pass-plugin`, and returns its value. MLIR would load the plugin too late
/// for its passes to be options, and without its dialects.
std::vector<std::string> takePlugins(std::vector<char *> &arguments) {
  std::vector<std::string> plugins;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const auto [flag, value] = StringRef(*next).split('=');
    const bool isSeparate = value.empty();
    if (flag.ltrim('-') != "load-pass-plugin" || (isSeparate && next + 1 == arguments.end())) {
      ++next;
      continue;
    }
    plugins.emplace_back(isSeparate ? StringRef(next[1]) : value);
    next = arguments.erase(next, next + (isSeparate ? 2 : 1));
  }
  return plugins;
}

} // namespace

void hideLlvmOptions() {
  for (const auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (!name.starts_with("help") && name != "version")
      option->setHiddenFlag(llvm::cl::Hidden);
}

void registerPassOptions() {
  registerAsmPrinterCLOptions();
  registerPassManagerCLOptions();
}

std::vector<TraceEntry> findTraces(std::string_view source, std::string_view name,
                                   const std::vector<std::string> &plugins) {
  const CompileOptions options{.plugins = plugins};
  Session session(options);
  OwningOpRef<ModuleOp> module = session.parseAll(source, name);
  std::vector<TraceEntry> entries;
  for (FuncOp func : module->getOps<FuncOp>())
    entries.push_back({func.getName().str(), describe(func.getLoc())});
  return entries;
}

int optMain(int argc, char **argv) try {
  hideLlvmOptions();
  registerPasses();
  std::vector<char *> arguments(argv, argv + argc);
  loadPlugins(takePlugins(arguments));
  DialectRegistry registry;
  registerDialects(registry);
  registerPluginDialects(registry);
  const auto [inputPath, outputPath] = registerAndParseCLIOptions(
      int(arguments.size()), arguments.data(), "Runs Trace's passes on MLIR files\n", registry);

  std::string error;
  const auto input = openInputFile(inputPath, &error);
  const auto output = input ? openOutputFile(outputPath, &error) : nullptr;
  if (!output) {
    llvm::errs() << error << "\n";
    return EXIT_FAILURE;
  }
  const StringRef name = input->getBufferIdentifier();
  auto text = llvm::MemoryBuffer::getMemBuffer(parsablePart(input->getBuffer(), name), name);
  if (failed(MlirOptMain(output->os(), std::move(text), registry,
                         MlirOptMainConfig::createFromCLOptions())))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
} catch (const CompileError &error) {
  const StringRef message = error.what();
  llvm::errs() << (message.contains("error: ") ? "" : "trace-opt: error: ") << message << "\n";
  return EXIT_FAILURE;
}

} // namespace trace
