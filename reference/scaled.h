#pragma once

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <utility>

namespace losscheck::reference {

/// A non-negative number that cannot underflow: mantissa * 2^(256 * level), with a mantissa in [2^-128, 2^128).
/// Sums and products round once, relative to their own size, where log space would round at the size of the loss.
class Scaled {
 public:
  Scaled() = default;
  /// `value` is 0 or lies within 2^-384 and 2^384.
  explicit Scaled(double value) : Scaled(value, value > 0 ? 0 : -std::numeric_limits<double>::infinity()) {}

  [[nodiscard]] static Scaled exp(long double score) {
    if (!(score > -std::numeric_limits<long double>::infinity())) return {};
    const double level = std::rint(static_cast<double>(score / log_step));
    const long double rest = std::abs(level) < 0x1p52 ? score - level * log_step : 0;
    const auto high = static_cast<double>(rest);
    const double leading = std::exp(high);
    return {std::fma(leading, static_cast<double>(rest - high), leading), level};
  }

  [[nodiscard]] long double log() const {
    return is_zero() ? -std::numeric_limits<long double>::infinity()
                     : std::log(static_cast<long double>(mantissa_)) + level_ * log_step;
  }
  [[nodiscard]] bool is_zero() const { return mantissa_ == 0; }

  /// This part's share of `whole`; 0 below about 2^-256.
  [[nodiscard]] double share_of(Scaled whole) const {
    const double gap = level_ - whole.level_;
    if (!(gap >= -1)) return 0;
    return mantissa_ / whole.mantissa_ * (gap == 0 ? 1 : gap < 0 ? 1 / step : step);
  }

  friend Scaled operator*(Scaled a, Scaled b) { return {a.mantissa_ * b.mantissa_, a.level_ + b.level_}; }
  friend Scaled operator+(Scaled a, Scaled b) {
    if (a.level_ == b.level_) return {a.mantissa_ + b.mantissa_, a.level_};
    if (a.level_ < b.level_) std::swap(a, b);
    return a.level_ - b.level_ > 1 ? a : Scaled(a.mantissa_ + b.mantissa_ / step, a.level_);
  }
  Scaled& operator*=(Scaled other) { return *this = *this * other; }
  Scaled& operator+=(Scaled other) { return *this = *this + other; }

 private:
  static constexpr double step = 0x1p256;
  static constexpr long double log_step = 256 * 0.693147180559945309417232121458176568L;

  Scaled(double mantissa, double level) : mantissa_(mantissa), level_(level) {
    if (mantissa_ < 0x1p-128) {
      mantissa_ *= step;
      level_ -= 1;
    } else if (mantissa_ >= 0x1p128) {
      mantissa_ /= step;
      level_ += 1;
    }
  }

  double mantissa_ = 0;
  double level_ = -std::numeric_limits<double>::infinity();
};

template <typename Element>
using Grid = Eigen::Array<Element, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

}  // namespace losscheck::reference
