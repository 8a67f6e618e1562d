#include "trace/Program/Size.h"

#include <algorithm>
#include <numeric>

namespace trace {
namespace {

// Sizes come from user text, so overflow must wrap rather than be undefined.
int64_t wrappingAdd(int64_t a, int64_t b) { return int64_t(uint64_t(a) + uint64_t(b)); }
int64_t wrappingMul(int64_t a, int64_t b) { return int64_t(uint64_t(a) * uint64_t(b)); }

bool comesFirst(const std::vector<unsigned> &a, const std::vector<unsigned> &b) {
  return a.size() != b.size() ? a.size() > b.size() : a < b;
}

} // namespace

Size Size::symbol(unsigned index) {
  Size size;
  size.add({1, {index}});
  return size;
}

void Size::add(const Term &term) {
  if (term.symbols.empty()) {
    constant = wrappingAdd(constant, term.coefficient);
    return;
  }
  auto place = std::ranges::lower_bound(terms, term.symbols, comesFirst, &Term::symbols);
  if (place == terms.end() || place->symbols != term.symbols)
    place = terms.insert(place, {0, term.symbols});
  place->coefficient = wrappingAdd(place->coefficient, term.coefficient);
  if (place->coefficient == 0)
    terms.erase(place);
}

std::vector<Size::Term> Size::allTerms() const {
  std::vector<Term> all = terms;
  if (constant != 0)
    all.push_back({constant, {}});
  return all;
}

Size &Size::operator+=(const Size &other) {
  if (this == &other)
    return *this *= 2;
  constant = wrappingAdd(constant, other.constant);
  for (const Term &term : other.terms)
    add(term);
  return *this;
}

Size operator*(const Size &a, const Size &b) {
  if (a.terms.empty() && b.terms.empty())
    return wrappingMul(a.constant, b.constant);
  Size result;
  for (const Size::Term &left : a.allTerms()) {
    for (const Size::Term &right : b.allTerms()) {
      Size::Term term{wrappingMul(left.coefficient, right.coefficient), {}};
      std::ranges::merge(left.symbols, right.symbols, std::back_inserter(term.symbols));
      result.add(term);
    }
  }
  return result;
}

std::optional<int64_t> Size::asConstant() const {
  return terms.empty() ? std::optional(constant) : std::nullopt;
}

std::optional<Size::Linear> Size::asLinear() const {
  if (terms.size() != 1 || terms[0].symbols.size() != 1 || terms[0].coefficient < 0)
    return std::nullopt;
  return Linear{terms[0].symbols[0], terms[0].coefficient, constant};
}

std::optional<unsigned> Size::asSymbol() const {
  const std::optional<Linear> linear = asLinear();
  if (linear && linear->factor == 1 && linear->offset == 0)
    return linear->symbol;
  return std::nullopt;
}

unsigned Size::symbolCount() const {
  unsigned count = 0;
  for (const Term &term : terms)
    count = std::max(count, term.symbols.back() + 1);
  return count;
}

std::optional<Size> Size::dividedBy(const Size &divisor) const {
  if (divisor == 0)
    return std::nullopt;
  const Term lead = divisor.allTerms().front();
  if (lead.coefficient == -1) // the lowest integer has no quotient by it
    return (*this * -1).dividedBy(divisor * -1);
  Size quotient;
  for (Size rest = *this; rest != 0;) {
    const Term top = rest.allTerms().front();
    if (top.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(top.symbols, lead.symbols))
      return std::nullopt;
    Term term{top.coefficient / lead.coefficient, {}};
    std::ranges::set_difference(top.symbols, lead.symbols, std::back_inserter(term.symbols));
    Size step;
    step.add(term);
    quotient += step;
    rest = rest - step * divisor;
  }
  return quotient;
}

bool Size::isNonNegative() const {
  return constant >= 0 &&
         std::ranges::all_of(terms, [](const Term &term) { return term.coefficient > 0; });
}

std::string Size::str() const {
  std::string text;
  for (const Term &term : allTerms()) {
    const bool negative = term.coefficient < 0;
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    std::string factors = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    if (factors == "1" && !term.symbols.empty())
      factors.clear();
    for (unsigned index : term.symbols)
      factors += (factors.empty() ? "s" : " * s") + std::to_string(index);
    text += factors;
  }
  return text.empty() ? "0" : text;
}

size_t Size::hash() const {
  return fold([](int64_t value) { return size_t(value); },
              [](unsigned index) { return (size_t(index) * 2 + 1) * 0x9e3779b97f4a7c15; });
}

Size product(std::span<const Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies<>());
}

std::string str(std::span<const Size> sizes) {
  std::string text;
  for (const Size &size : sizes)
    text += (text.empty() ? "" : ", ") + size.str();
  return "[" + text + "]";
}

Sizes denseStrides(std::span<const Size> sizes, std::span<const unsigned> order) {
  Sizes strides(sizes.size());
  Size stride = 1;
  for (size_t position = order.size(); position-- > 0;) {
    const unsigned dim = order[position];
    strides[dim] = stride;
    if (sizes[dim] != 0)
      stride *= sizes[dim];
  }
  return strides;
}

Sizes contiguousStrides(std::span<const Size> sizes) {
  std::vector<unsigned> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  return denseStrides(sizes, order);
}

std::vector<unsigned> memoryOrder(std::span<const int64_t> sizes,
                                  std::span<const int64_t> strides) {
  auto isPlaced = [&](unsigned dim) { return sizes[dim] != 1 && strides[dim] != 0; };
  std::vector<unsigned> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<unsigned> placed;
  std::ranges::copy_if(order, std::back_inserter(placed), isPlaced);
  std::ranges::stable_sort(placed, std::greater<>(), [&](unsigned dim) { return strides[dim]; });
  auto next = placed.begin();
  for (unsigned &dim : order)
    if (isPlaced(dim))
      dim = *next++;
  return order;
}

} // namespace trace
