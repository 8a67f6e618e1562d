#include "trace/Program/CpuCode.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>

namespace trace {
namespace {

void checkFeatures(const CpuCode &code) {
  std::string missing;
  for (const std::string &name : code.features) {
    const auto feature = std::ranges::find(cpuFeatures(), name, &CpuFeature::name);
    if (feature == cpuFeatures().end() || !feature->isOnHost)
      missing += (missing.empty() ? "" : ", ") + name;
  }
  if (!missing.empty())
    throw LoadError("the program needs CPU features that this machine lacks: " + missing +
                    ". Compile it here, or for an older CPU such as x86-64-v2");
}

void *addressOf(const std::string &function) {
  // Vector maths, which brings libm and libc, and conversions of f16 for a CPU without F16C.
  static const std::array libraries = {dlopen("libmvec.so.1", RTLD_NOW),
                                       dlopen("libgcc_s.so.1", RTLD_NOW)};
  for (void *library : libraries)
    if (void *address = dlsym(library, function.c_str()))
      return address;
  throw LoadError("the program calls " + function + ", which this machine's C library lacks");
}

void checkPlace(const CpuCode &code, uint64_t offset, size_t length) {
  if (offset > code.bytes.size() || code.bytes.size() - offset < length)
    throw LoadError("the program refers to a place outside its code");
}

} // namespace

const std::vector<CpuFeature> &cpuFeatures() {
#define FEATURE(name) CpuFeature{name, __builtin_cpu_supports(name) != 0}
  static const std::vector features = {
      FEATURE("sse3"),     FEATURE("ssse3"),   FEATURE("sse4.1"),   FEATURE("sse4.2"),
      FEATURE("popcnt"),   FEATURE("avx"),     FEATURE("avx2"),     FEATURE("bmi"),
      FEATURE("bmi2"),     FEATURE("f16c"),    FEATURE("fma"),      FEATURE("lzcnt"),
      FEATURE("movbe"),    FEATURE("avx512f"), FEATURE("avx512bw"), FEATURE("avx512cd"),
      FEATURE("avx512dq"), FEATURE("avx512vl")};
#undef FEATURE
  return features;
}

std::vector<std::string> hostFeatures() {
  std::vector<std::string> names;
  for (const CpuFeature &feature : cpuFeatures())
    if (feature.isOnHost)
      names.push_back(feature.name);
  return names;
}

void loadCpuCode(Program &program) {
  CpuCode &code = program.cpuCode;
  if (program.device != Device::Cpu || program.kernels.empty())
    return;
  checkFeatures(code);
  const size_t size = code.bytes.size();
  void *mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED)
    throw LoadError(std::string("cannot map the program's code: ") + std::strerror(errno));
  code.mapping = {mapped, [size](void *unused) { munmap(unused, size); }};

  char *start = static_cast<char *>(mapped);
  std::ranges::copy(code.bytes, start);
  for (const CpuCode::Import &import : code.imports) {
    const auto address = reinterpret_cast<uintptr_t>(addressOf(import.name));
    checkPlace(code, import.offset, sizeof address);
    std::memcpy(start + import.offset, &address, sizeof address);
  }
  if (mprotect(mapped, size, PROT_READ | PROT_EXEC) != 0)
    throw LoadError(std::string("cannot make the program executable: ") + std::strerror(errno));
  for (Kernel &kernel : program.kernels) {
    checkPlace(code, kernel.entryOffset, 1);
    kernel.entry = reinterpret_cast<Kernel::CpuEntry>(start + kernel.entryOffset);
  }
}

} // namespace trace
