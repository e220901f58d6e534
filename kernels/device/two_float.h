#pragma once

#include "kernels/device/elementary.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// high + low, with twice the digits of one Real. Log-scores travel like this until their exponential is taken,
/// since an absolute error in a score is a relative error in its weight. `low` is 0 where `high` is not finite.
template <typename Real>
struct TwoFloat {
  Real high;
  Real low;
};

template <typename Real>
TwoFloat<Real> to_two_float(double value) {
  const auto high = static_cast<Real>(value);
  return {.high = high, .low = static_cast<Real>(value - high)};
}

/// a + b without error (Knuth).
template <typename Real>
__device__ inline TwoFloat<Real> exact_sum(Real a, Real b) {
  const Real sum = a + b;
  const Real from_b = sum - a;
  const Real low = (a - (sum - from_b)) + (b - from_b);
  return {.high = sum, .low = is_finite(low) ? low : 0};
}

template <typename Real>
__device__ inline TwoFloat<Real> operator+(TwoFloat<Real> a, TwoFloat<Real> b) {
  const TwoFloat<Real> highs = exact_sum(a.high, b.high);
  return exact_sum(highs.high, highs.low + (a.low + b.low));
}

template <typename Real>
__device__ inline TwoFloat<Real> operator-(TwoFloat<Real> a, TwoFloat<Real> b) {
  return a + TwoFloat<Real>{-b.high, -b.low};
}

/// a * b = high + (what rounding took from a.high * b.high) + a.low * b.high + a.high * b.low.
/// The product of the two low parts is too small to count.
template <typename Real>
__device__ inline TwoFloat<Real> operator*(TwoFloat<Real> a, TwoFloat<Real> b) {
  const Real high = a.high * b.high;
  const Real low = fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high)));
  return exact_sum(high, is_finite(low) ? low : 0);
}

/// A running sum of finite terms whose error does not grow with their number (Kahan).
template <typename Real>
struct CompensatedSum {
  Real sum = 0;
  Real excess = 0;

  __device__ void add(Real term) {
    const Real corrected = term - excess;
    const Real next = sum + corrected;
    excess = (next - sum) - corrected;
    sum = next;
  }
  __device__ void scale(Real factor) {
    sum *= factor;
    excess *= factor;
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
