#include "Threads.h"

#include "trace/Compiler/Cancel.h"
#include "trace/Runtime/ForkSafeMutex.h"

#include <pybind11/pybind11.h>

#include <future>
#include <unistd.h>

namespace trace {
namespace {

struct Job {
  std::packaged_task<void()> task;
  std::atomic<bool> isAbandoned = false;
};

/// Held for a whole job, so it stands for every lock inside the compiler and LLVM.
ForkSafeMutex<Job> compilerMutex;
std::atomic<bool> isExiting = false;

[[noreturn]] void sleepForever() {
  while (true)
    pause();
}

void *runJob(void *argument) {
  const std::unique_ptr<std::shared_ptr<Job>> owner(static_cast<std::shared_ptr<Job> *>(argument));
  Job &job = **owner;
  const std::scoped_lock lock(compilerMutex);
  if (isExiting)
    return nullptr;
  pthread_setname_np(pthread_self(), "trace-compiler");
  cancelCompilingWhen([&job] { return job.isAbandoned || isExiting; });
  job.task();
  return nullptr;
}

void start(const std::shared_ptr<Job> &job) {
  // A `std::thread` gets only 2 MiB under `ulimit -s unlimited`.
  constexpr size_t stackBytes = size_t(16) << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  auto *argument = new std::shared_ptr(job);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, runJob, argument);
  pthread_attr_destroy(&attributes);
  if (error == 0)
    return;
  delete argument;
  throw std::system_error(error, std::generic_category(), "cannot start the compiler's thread");
}

} // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state);
  } catch (...) { // Python ends the thread by unwinding it
    sleepForever();
  }
}

void runCompiler(std::function<void()> work) {
  const auto job = std::make_shared<Job>();
  job->task = std::packaged_task<void()>(std::move(work));
  std::future<void> done = job->task.get_future();
  start(job);
  if (gettid() != getpid())
    done.wait(); // only the main thread runs Python's handlers
  while (done.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    const pybind11::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) {
      job->isAbandoned = true;
      throw pybind11::error_already_set();
    }
  }
  if (isExiting)
    sleepForever();
  done.get();
}

void stopCompiling() {
  isExiting = true;
  const std::scoped_lock lock(compilerMutex);
}

} // namespace trace
