#pragma once

#include "llvm/ADT/StringRef.h"

namespace trace {

/// The source without a byte order mark, which MLIR's lexer does not skip. Throws `CompileError` if
/// it is too long, or would crash MLIR's parser.
llvm::StringRef parsablePart(llvm::StringRef source, llvm::StringRef name);

} // namespace trace
