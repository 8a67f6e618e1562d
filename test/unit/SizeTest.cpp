#include "trace/Program/Size.h"

#include <gtest/gtest.h>

#include <random>

namespace trace {

/// GoogleTest finds this by its name.
void PrintTo(const Size &size, std::ostream *out) { *out << size.str(); }

namespace {

class SizeTest : public testing::Test {
protected:
  const Size s0 = Size::symbol(0), s1 = Size::symbol(1), s2 = Size::symbol(2);
};

TEST_F(SizeTest, PrintsTheHighestDegreeFirst) {
  EXPECT_EQ(Size().str(), "0");
  EXPECT_EQ(Size(-1).str(), "-1");
  EXPECT_EQ((1 - s0).str(), "-s0 + 1");
  EXPECT_EQ((3 + s2 * -2 + s1 * s0 * s0).str(), "s0 * s0 * s1 - 2 * s2 + 3");
  EXPECT_EQ(Size(INT64_MIN).str(), "-9223372036854775808");
  EXPECT_EQ(str(Sizes{s0, 4}), "[s0, 4]");
}

TEST_F(SizeTest, KnowsConstantsAndLoneSymbols) {
  EXPECT_EQ((s0 + 5 - s0).asConstant(), 5);
  EXPECT_EQ(s0.asConstant(), std::nullopt);
  EXPECT_EQ((s1 * 2 - s1).asSymbol(), 1U);
  for (const Size &size : {Size(1), s0 + 1, s0 * 2, s0 * s0, s0 + s1})
    EXPECT_EQ(size.asSymbol(), std::nullopt) << size.str();
}

TEST_F(SizeTest, CountsSymbolsUpToTheHighestUsed) {
  EXPECT_EQ(Size(7).symbolCount(), 0U);
  EXPECT_EQ((s0 * s0 + s2).symbolCount(), 3U);
  EXPECT_EQ((s0 + s2 - s2).symbolCount(), 1U);
}

TEST_F(SizeTest, ProvesSignsOnlyFromCoefficients) {
  EXPECT_TRUE(Size(0).isNonNegative());
  EXPECT_TRUE((s0 * s1 + 1).isNonNegative());
  EXPECT_FALSE((s0 - 1).isNonNegative());
  EXPECT_FALSE((s0 - s1).isNonNegative());
}

TEST_F(SizeTest, DividesOnlyWhenExactForAllValues) {
  EXPECT_EQ((s0 * s0 - 1).dividedBy(s0 + 1), s0 - 1);
  EXPECT_EQ(Size(0).dividedBy(s0), Size(0));
  EXPECT_EQ((s0 * 2 + 1).dividedBy(2), std::nullopt);
  EXPECT_EQ(s0.dividedBy(s1), std::nullopt);
  EXPECT_EQ(s0.dividedBy(0), std::nullopt);
}

TEST_F(SizeTest, OverflowWraps) {
  EXPECT_EQ(Size(INT64_MAX) + 1, Size(INT64_MIN));
  EXPECT_EQ(s0 * INT64_MIN * 2, Size(0));
  EXPECT_EQ(Size(INT64_MIN).dividedBy(-1), Size(INT64_MIN));
  EXPECT_EQ((s0 * INT64_MIN).dividedBy(s0 * -1), Size(INT64_MIN));
}

TEST_F(SizeTest, StridesFollowTheOrderOfDimensions) {
  const Sizes sizes = {s0, 3, s1};
  EXPECT_EQ(product(sizes), 3 * s0 * s1);
  EXPECT_EQ(contiguousStrides(sizes), (Sizes{3 * s1, s1, 1}));
  EXPECT_EQ(denseStrides(sizes, std::vector{1U, 2U, 0U}), (Sizes{1, s0 * s1, s0}));
}

TEST_F(SizeTest, AnEmptyDimensionCountsAsOneInStrides) {
  EXPECT_EQ(contiguousStrides(Sizes{2, 0, 3}), (Sizes{3, 3, 1}));
}

TEST(MemoryOrderTest, LeavesUnitAndBroadcastDimensionsInPlace) {
  using Values = std::vector<int64_t>;
  EXPECT_EQ(memoryOrder(Values{2, 3, 4}, Values{1, 8, 2}), (std::vector{1U, 2U, 0U}));
  EXPECT_EQ(memoryOrder(Values{2, 1, 4}, Values{1, 99, 2}), (std::vector{2U, 1U, 0U}));
  EXPECT_EQ(memoryOrder(Values{5, 2, 4}, Values{0, 1, 2}), (std::vector{0U, 2U, 1U}));
}

/// Runs each law on many random polynomials `a`, `b` and `c`, and values of their symbols.
// NOLINTNEXTLINE(bugprone-random-generator-seed): each case seeds it
class SizeLawTest : public testing::Test {
protected:
  void forRandomSizes(const std::function<void()> &law) {
    for (unsigned seed = 0; seed < 500 && !HasFailure(); ++seed) {
      random.seed(seed);
      for (Size *size : {&a, &b, &c})
        *size = randomSize();
      values = {between(0, 9), between(0, 9), between(0, 9)};
      SCOPED_TRACE("a = " + a.str() + ", b = " + b.str() + ", c = " + c.str());
      law();
    }
  }

  Size a, b, c;
  std::vector<int64_t> values;

private:
  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  }

  Size randomSize() {
    Size sum;
    for (int64_t terms = between(0, 4); terms > 0; --terms) {
      Size term = between(-3, 3);
      for (int64_t degree = between(0, 2); degree > 0; --degree)
        term *= Size::symbol(between(0, 2));
      sum += term;
    }
    return sum;
  }

  std::mt19937 random;
};

TEST_F(SizeLawTest, FormsACommutativeRing) {
  forRandomSizes([&] {
    EXPECT_EQ(a + b, b + a);
    EXPECT_EQ(a * b, b * a);
    EXPECT_EQ((a + b) + c, a + (b + c));
    EXPECT_EQ((a * b) * c, a * (b * c));
    EXPECT_EQ(a * (b + c), a * b + a * c);
    EXPECT_EQ(a + b - b, a);
    EXPECT_EQ(a * 1, a);
    EXPECT_EQ(a * 0, Size(0));
  });
}

TEST_F(SizeLawTest, EvaluationCommutesWithArithmetic) {
  forRandomSizes([&] {
    EXPECT_EQ((a * b - c).evaluate(values),
              a.evaluate(values) * b.evaluate(values) - c.evaluate(values));
  });
}

TEST_F(SizeLawTest, EqualSizesHashAndPrintAlike) {
  forRandomSizes([&] {
    EXPECT_EQ((a * (b + c)).hash(), (c * a + b * a).hash());
    EXPECT_EQ(a == b, a.str() == b.str());
  });
}

TEST_F(SizeLawTest, DivisionUndoesMultiplication) {
  forRandomSizes(
      [&] { EXPECT_EQ((a * b).dividedBy(b), b == 0 ? std::nullopt : std::optional(a)); });
}

TEST_F(SizeLawTest, EveryQuotientIsExact) {
  forRandomSizes([&] {
    const Size dividend = a * b + c;
    if (const std::optional<Size> quotient = dividend.dividedBy(b))
      EXPECT_EQ(*quotient * b, dividend);
    else
      EXPECT_EQ(c.dividedBy(b), std::nullopt);
  });
}

TEST_F(SizeLawTest, WhatIsProvedNonNegativeIs) {
  forRandomSizes([&] { EXPECT_TRUE(!a.isNonNegative() || a.evaluate(values) >= 0); });
}

} // namespace
} // namespace trace
