// How CPU kernels enter a process, whether they are fresh, cached or saved.
#pragma once

#include "trace/Program/Program.h"

namespace trace {

struct CpuFeature {
  /// As LLVM and GCC spell it.
  std::string name;
  bool isOnHost;
};
/// All that kernels may use beyond baseline x86-64: the features of its levels v2, v3 and v4.
const std::vector<CpuFeature> &cpuFeatures();
/// The names of those that this CPU has.
std::vector<std::string> hostFeatures();

/// Maps the program's code and sets its kernels' entries. Throws `LoadError`, for instance if this
/// CPU lacks a feature.
void loadCpuCode(Program &program);

} // namespace trace
