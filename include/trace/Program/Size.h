#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace trace {

/// A size, stride or offset: a polynomial over a trace's symbols s0, s1, ...
/// The form is canonical, so `==` holds exactly when two sizes are equal for all symbol values.
class Size {
public:
  Size(int64_t value = 0) : constant(value) {}
  static Size symbol(unsigned index);

  std::optional<int64_t> asConstant() const;
  std::optional<unsigned> asSymbol() const;
  /// `factor * symbol + offset`, with a positive factor.
  struct Linear {
    unsigned symbol;
    int64_t factor, offset;
  };
  std::optional<Linear> asLinear() const;
  size_t termCount() const { return terms.size() + (constant != 0 ? 1 : 0); }
  /// One more than the highest symbol index used.
  unsigned symbolCount() const;
  /// The quotient, if the division is exact for all symbol values.
  std::optional<Size> dividedBy(const Size &divisor) const;
  /// Whether no coefficient is negative, which proves the value is not, as symbols never are.
  bool isNonNegative() const;
  std::string str() const;
  size_t hash() const;

  /// Computes the value in any ring, given its constants, symbols, `+` and `*`.
  template <class Constant, class Symbol> auto fold(Constant number, Symbol symbol) const {
    auto sum = number(constant);
    for (const Term &term : terms) {
      auto product = number(term.coefficient);
      for (unsigned index : term.symbols)
        product = product * symbol(index);
      sum = sum + product;
    }
    return sum;
  }

  /// Like all arithmetic on sizes, it wraps around.
  int64_t evaluate(std::span<const int64_t> symbols) const {
    return int64_t(fold([](int64_t value) { return uint64_t(value); },
                        [&](unsigned i) { return uint64_t(symbols[i]); }));
  }

  friend Size operator+(Size a, const Size &b) { return std::move(a += b); }
  friend Size operator*(const Size &a, const Size &b);
  friend Size operator-(const Size &a, const Size &b) { return a + b * -1; }
  Size &operator+=(const Size &other);
  Size &operator*=(const Size &other) { return *this = *this * other; }
  bool operator==(const Size &) const = default;

private:
  struct Term {
    int64_t coefficient;
    std::vector<unsigned> symbols; // ascending, with repeats for powers
    bool operator==(const Term &) const = default;
  };

  void add(const Term &term);
  std::vector<Term> allTerms() const;

  int64_t constant;
  std::vector<Term> terms; // highest degree first
};

using Sizes = std::vector<Size>;

Size product(std::span<const Size> sizes);
std::string str(std::span<const Size> sizes);

/// The strides of a gapless tensor whose dimensions lie in memory in `order`, outermost first.
Sizes denseStrides(std::span<const Size> sizes, std::span<const unsigned> order);
Sizes contiguousStrides(std::span<const Size> sizes);

/// The dimensions from outermost to innermost. One of size 1 or stride 0 keeps its place.
std::vector<unsigned> memoryOrder(std::span<const int64_t> sizes, std::span<const int64_t> strides);

} // namespace trace
