#pragma once

#include <cmath>

namespace losscheck::reference {

/// A logarithm as the sum of two doubles. An absolute error in a score is a relative error in its weight, so under a
/// mask of -1e12 one double would leave the gradient four digits.
class Score {
 public:
  Score() = default;
  Score(double value) : leading_(value) {}  // NOLINT(google-explicit-constructor): exact, as from float to double.

  /// The nearest double.
  [[nodiscard]] double high() const {
    const double sum = leading_ + errors_;
    return std::isnan(sum) ? leading_ : sum;
  }
  /// The rest; 0 if the score is not finite.
  [[nodiscard]] double low() const {
    const double rest = lost_in_sum(leading_, errors_);
    return std::isnan(rest) ? 0 : rest;
  }

  friend Score operator+(Score a, Score b) {
    return {a.leading_ + b.leading_, lost_in_sum(a.leading_, b.leading_) + (a.errors_ + b.errors_)};
  }
  friend Score operator-(Score a, Score b) { return a + Score(-b.leading_, -b.errors_); }
  friend Score operator*(Score a, Score b) {
    const double product = a.leading_ * b.leading_;
    return {product, std::fma(a.leading_, b.leading_, -product) + (a.leading_ * b.errors_ + a.errors_ * b.leading_)};
  }

 private:
  Score(double leading, double errors) : leading_(leading), errors_(errors) {}

  /// What rounding takes from a + b (Knuth).
  static double lost_in_sum(double a, double b) {
    const double sum = a + b;
    const double from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
  }

  double leading_ = 0;  ///< What plain arithmetic gives.
  double errors_ = 0;   ///< What that has lost. It may be NaN beside an infinity.
};

/// log(sum of exp(term(i))) for i below `count`, or -inf if every term is.
template <typename Integer, typename Term>
[[nodiscard]] Score log_sum_exp(Integer count, const Term& term) {
  Score largest = -HUGE_VAL;
  double largest_high = -HUGE_VAL;
  for (Integer i = 0; i < count; ++i) {
    const Score score = term(i);
    if (score.high() < largest_high) continue;
    if (score.high() == largest_high && score.low() <= largest.low()) continue;
    largest = score;
    largest_high = score.high();
  }
  if (std::isinf(largest_high)) return largest;
  long double sum = 0;
  for (Integer i = 0; i < count; ++i) sum += std::exp((term(i) - largest).high());
  return largest + static_cast<double>(std::log(sum));
}

}  // namespace losscheck::reference
