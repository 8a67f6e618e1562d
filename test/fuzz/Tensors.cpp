// trace-run's readers give a tensor that prints and is written back, or an `invalid_argument`.
// The first byte chooses the element type.
#include "Fuzzing.h"
#include "Npy.h"
#include "Text.h"

using namespace trace;

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  if (size == 0)
    return 0;
  const auto type = ElementType(uint8_t(data[0]) % (uint8_t(ElementType::U64) + 1));
  const std::string bytes(data + 1, size - 1);
  at::Tensor tensor;
  try {
    tensor = bytes.starts_with('\x93') ? readNpy(fileWith(bytes), type) : parseTensor(bytes, type);
  } catch (const std::invalid_argument &) {
    return 0;
  }
  writeNpy("fuzz-tensors.npy", tensor);
  expect(describeTensor(readNpy("fuzz-tensors.npy", type)) == describeTensor(tensor),
         "it is not read back as it was written");
  return 0;
}
