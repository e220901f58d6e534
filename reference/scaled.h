#pragma once

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <utility>

#include "reference/score.h"

// A hot loop is compiled for AVX-512 too, and chosen at run time. Nothing is reordered, so the bits are the same.
#if defined(__x86_64__) && !defined(__clang__)
#define LOSSCHECK_VECTOR_LOOP [[gnu::target_clones("arch=x86-64-v4", "default")]]
#else
#define LOSSCHECK_VECTOR_LOOP
#endif

namespace losscheck::reference {

/// What M_LN2 lacks of log(2).
constexpr double ln2_low = 0x1.abc9e3b39803fp-56;

/// A non-negative number that cannot underflow: mantissa * 2^(256 * level), with a mantissa in [2^-128, 2^128).
/// Sums and products round once, relative to their own size, where log space would round at the size of the loss.
/// They have no branches, so that loops over them are vectorised.
class Scaled {
 public:
  Scaled() = default;
  /// `value` is 0 or lies within 2^-384 and 2^384.
  explicit Scaled(double value) : Scaled(value, value > 0 ? 0 : -std::numeric_limits<double>::infinity()) {}

  /// exp(score) = exp(rest) * step^level, with level = round(score / log(step)) and rest = score - level * log(step).
  [[nodiscard]] static Scaled exp(Score score) {
    if (!(score.high() > -std::numeric_limits<double>::infinity())) return {};
    const double level = std::rint(score.high() * static_cast<double>(1 / log_step));
    // A level this large has no fraction, so its own rounding outweighs any mantissa.
    if (!(std::abs(level) < 0x1p52)) return {1, level};
    const Score rest = level == 0 ? score : score - Score(256 * level) * (Score(M_LN2) + ln2_low);
    const double leading = std::exp(rest.high());
    return {std::fma(leading, rest.low(), leading), level};
  }

  /// The logarithm, to within 89.
  [[nodiscard]] double rough_log() const { return level_ * static_cast<double>(log_step); }
  [[nodiscard]] long double log() const {
    return is_zero() ? -std::numeric_limits<long double>::infinity()
                     : std::log(static_cast<long double>(mantissa_)) + level_ * log_step;
  }
  [[nodiscard]] bool is_zero() const { return mantissa_ == 0; }

  /// This part's share of `whole`; 0 below about 2^-256.
  [[nodiscard]] double share_of(Scaled whole) const {
    const double factor = factor_for_gap(level_ - whole.level_);
    return mantissa_ * factor * (whole.is_zero() ? 0 : 1 / whole.mantissa_);
  }

  friend Scaled operator*(Scaled a, Scaled b) { return {a.mantissa_ * b.mantissa_, a.level_ + b.level_}; }
  friend Scaled operator+(Scaled a, Scaled b) {
    const double level = a.level_ > b.level_ ? a.level_ : b.level_;
    return {a.at_level(level) + b.at_level(level), level};
  }
  [[nodiscard]] static Scaled sum(Scaled a, Scaled b, Scaled c) {
    const double two = a.level_ > b.level_ ? a.level_ : b.level_;
    const double level = two > c.level_ ? two : c.level_;
    return {a.at_level(level) + b.at_level(level) + c.at_level(level), level};
  }
  /// This number, or zero.
  [[nodiscard]] Scaled kept_if(bool keep) const {
    Scaled kept = *this;
    kept.mantissa_ = keep ? mantissa_ : 0;
    kept.level_ = keep ? level_ : -std::numeric_limits<double>::infinity();
    return kept;
  }
  Scaled& operator*=(Scaled other) {
    *this = *this * other;
    return *this;
  }
  Scaled& operator+=(Scaled other) {
    *this = *this + other;
    return *this;
  }

 private:
  static constexpr double step = 0x1p256;
  static constexpr long double log_step = 256 * 0.693147180559945309417232121458176568L;

  friend class ScaledRow;

  static constexpr double least_mantissa = 0x1p-128;
  static constexpr double mantissa_limit = 0x1p128;

  /// Moves a mantissa that has left its range back by one level.
  Scaled(double mantissa, double level)
      : mantissa_(mantissa * factor_into_range(mantissa)), level_(level + levels_out_of_range(mantissa)) {}

  // In vector loops, the compiler turns the tests in these four functions into selections.
  static double factor_into_range(double mantissa) {
    if (mantissa < least_mantissa) return step;
    return mantissa >= mantissa_limit ? 1 / step : 1;
  }
  static double levels_out_of_range(double mantissa) {
    if (mantissa < least_mantissa) return -1;
    return mantissa >= mantissa_limit ? 1 : 0;
  }
  /// step^gap for a gap of -1, 0 or 1. A lower gap gives 0, and a higher one counts as 1.
  static double factor_for_gap(double gap) {
    if (gap == 0) return 1;
    if (gap == -1) return 1 / step;
    return gap > 0 ? step : 0;
  }
  /// What takes the mantissa to a level no lower than its own. Two levels up, it no longer counts in a sum.
  [[nodiscard]] double factor_to_level(double level) const {
    if (level_ == level) return 1;
    return level_ == level - 1 ? 1 / step : 0;
  }

  /// The mantissa that this number would have at that level.
  [[nodiscard]] double at_level(double level) const { return mantissa_ * factor_to_level(level); }

  double mantissa_ = 0;
  double level_ = -std::numeric_limits<double>::infinity();
};

/// A view of numbers whose mantissas and levels lie in two arrays, which is the form that vector loops want.
class ScaledRow {
 public:
  /// `memory` holds 2 * `size` doubles.
  ScaledRow(double* memory, Eigen::Index size) : mantissas_(memory), levels_(memory + size), size_(size) {}

  Scaled operator[](Eigen::Index i) const {
    Scaled value;
    value.mantissa_ = mantissas_[i];
    value.level_ = levels_[i];
    return value;
  }
  void set(Eigen::Index i, Scaled value) const {
    mantissas_[i] = value.mantissa_;
    levels_[i] = value.level_;
  }
  void clear() const {
    for (Eigen::Index i = 0; i < size_; ++i) set(i, Scaled());
  }

  [[nodiscard]] Scaled sum() const {
    const Eigen::Map<const Eigen::ArrayXd> mantissas(mantissas_, size_);
    const Eigen::Map<const Eigen::ArrayXd> levels(levels_, size_);
    const double level = levels.maxCoeff();
    if (std::isinf(level)) return {};
    // Only the top two levels count. The first factor is 1 on the top level alone, and the second on the next alone.
    const double top = (mantissas * (levels - level + 1).max(0.0)).sum();
    const double next = (mantissas * (1 - (levels - level + 1).abs()).max(0.0)).sum();
    return {top + next / Scaled::step, level};
  }

 private:
  double* mantissas_;
  double* levels_;
  Eigen::Index size_;
};

template <typename Element>
using Grid = Eigen::Array<Element, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

}  // namespace losscheck::reference
