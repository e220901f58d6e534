#pragma once

// Logarithms in two doubles, for *deep* sequences: those with sums of scores too large for the exponent of an
// `Extended` float to stay exact. It takes a class that every path needs, under a mask such as -1e9.
#include "kernels/device/extended.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// A sequence is deep from this size of a log-score on. A float's exponent is exact to 5.5 times as much, which leaves
/// room for partial sums that exceed the total.
constexpr float deep_score = 0x1p21F;
/// Up to this size, a `Wide` keeps 48 bits after the point. Past it a sequence is unresolved.
constexpr double deepest_resolved_score = 0x1p58;

using Wide = TwoFloat<double>;

__device__ inline Wide log_zero() { return {-Format<double>::infinity, 0}; }
__device__ inline bool is_log_zero(Wide value) { return value.high == -Format<double>::infinity; }

/// `value` is positive and normal.
__device__ inline Wide wide_log(double value) {
  return extended_log(Extended<double>{.mantissa = value, .exponent = 0});
}

template <typename Real>
__device__ inline Wide widen(TwoFloat<Real> value) {
  return exact_sum<double>(value.high, value.low);
}

/// exp(score), as the ordinary lattice holds it.
template <typename Real>
__device__ inline Extended<Real> weight_of(Wide score) {
  const auto high = static_cast<Real>(score.high);
  const auto low = static_cast<Real>((score.high - high) + score.low);
  return extended_exp(TwoFloat<Real>{high, is_finite(high) ? low : 0});
}

/// exp(part - whole), for a part that does not exceed the whole. Where rounding says that it does, this gives 1.
__device__ inline double share_of(Wide part, Wide whole) {
  return is_log_zero(part) ? 0 : plain_exp(min_of((part - whole).high, 0.0));
}

/// The logarithm of a sum of exponentials: peak + log(sum).
struct LogSum {
  Wide peak = log_zero();
  double sum = 0;

  /// Returns true if `term` is the new peak.
  __device__ bool add(Wide term) {
    if (is_log_zero(term)) return false;
    const double gap = (term - peak).high;
    const double ratio = plain_exp(-fabs(gap));
    if (gap <= 0) {
      sum += ratio;
      return false;
    }
    sum = fma(sum, ratio, 1.0);
    peak = term;
    return true;
  }
  [[nodiscard]] __device__ Wide value() const { return sum == 0 ? log_zero() : peak + wide_log(sum); }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
