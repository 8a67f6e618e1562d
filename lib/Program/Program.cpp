#include "trace/Program/Program.h"

#include <algorithm>
#include <unordered_set>

namespace trace {

Sizes BackwardRequest::Cotangent::strides(Sizes sizes) const {
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    if (broadcast[dim])
      sizes[dim] = 1;
  Sizes result = denseStrides(sizes, order);
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    if (broadcast[dim])
      result[dim] = 0;
  return result;
}

std::vector<unsigned> unbundle(std::vector<unsigned> entries, size_t targetCount,
                               const std::vector<std::vector<unsigned>> &bundles) {
  std::vector<unsigned> targets;
  std::unordered_set<unsigned> seen;
  while (!entries.empty()) {
    const unsigned entry = entries.back();
    entries.pop_back();
    if (!seen.insert(entry).second)
      continue;
    if (entry < targetCount)
      targets.push_back(entry);
    else
      std::ranges::copy(bundles.at(entry - targetCount), std::back_inserter(entries));
  }
  std::ranges::sort(targets);
  return targets;
}

} // namespace trace
