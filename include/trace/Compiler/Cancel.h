#pragma once

#include <functional>

namespace trace {

/// This thread's compilations test `condition` after each stage. If it holds, they throw
/// `std::runtime_error`, and leave nothing in the cache.
void cancelCompilingWhen(std::function<bool()> condition);

} // namespace trace
