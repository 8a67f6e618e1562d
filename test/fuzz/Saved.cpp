// Any bytes, with or without a valid checksum, load or are a `LoadError`. Their code is never run.
#include "Fuzzing.h"

#include "trace/Program/Encoding.h"
#include "trace/Program/SavedModel.h"

using namespace trace;

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  const std::string_view bytes(data, size);
  SavedModel model;
  try {
    model = readModel(fileWith(isSealed(bytes) ? std::string(bytes) : seal(bytes)));
    for (const SavedProgram &saved : model.programs)
      instantiate(saved.forward, saved.backward);
  } catch (const LoadError &) {
    return 0;
  }
  // The cache's entries hold a program in the same encoding.
  const std::string forward = encode(model.programs.front().forward);
  expect(encode(decode<Program>(forward)) == forward, "a program does not decode back");
  return 0;
}
