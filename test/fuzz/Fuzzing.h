// What the fuzz targets share.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <sys/mman.h>

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size);
/// Changes MLIR text token by token, and returns its new size.
extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t maxSize, unsigned seed);

namespace trace {

inline void expect(bool holds, const std::string &otherwise) {
  if (holds)
    return;
  std::fprintf(stderr, "%s\n", otherwise.c_str());
  std::abort();
}

/// The path of a file in memory, which holds `contents` until the next call.
inline const std::string &fileWith(std::string_view contents) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

} // namespace trace
