// Keeps native work from spoiling Ctrl-C, `fork` and the interpreter's exit.
#pragma once

#include <Python.h>

#include <functional>
#include <memory>
#include <optional>

namespace trace {

/// Releases Python's lock while it lives. Where pybind11's would abort the process, in a daemon
/// thread that comes back while Python exits, this one puts the thread to sleep.
class WithoutGil {
public:
  WithoutGil() = default;
  ~WithoutGil();
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;

private:
  PyThreadState *state = PyEval_SaveThread();
};

/// Runs a call of the compiler on a thread of its own, while this one handles signals. If a handler
/// raises, so does this, at once, and `work` ends after its current stage. So it must own its data.
void runCompiler(std::function<void()> work);

/// The same, for work that has a result.
template <class Work> auto compileInterruptibly(Work work) {
  const auto result = std::make_shared<std::optional<decltype(work())>>();
  runCompiler([result, work = std::move(work)] { *result = work(); });
  return std::move(*result).value(); // NOLINT(bugprone-unchecked-optional-access)
}

/// Waits until no thread is in the compiler, whose static objects are about to be destroyed.
void stopCompiling();

} // namespace trace
