#pragma once

// Floating-point basics from correctly rounded operations alone, so that every GPU and the emulator give the same bits.
#include <limits>

#include "kernels/device/platform.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

template <typename Real>
struct Format {
  static constexpr bool is_float = std::is_same_v<Real, float>;
  using Bits = std::conditional_t<is_float, std::uint32_t, std::uint64_t>;

  static constexpr int fraction_bits = is_float ? 23 : 52;
  static constexpr int bias = is_float ? 127 : 1023;
  static constexpr Real infinity = std::numeric_limits<Real>::infinity();
  static constexpr Real largest = std::numeric_limits<Real>::max();
  /// From here on, not every whole number is a value.
  static constexpr Real whole_limit = static_cast<Real>(Bits{2} << fraction_bits);
  /// Adding this rounds a small number to a whole one, and leaves that number plus `bias` in the lowest bits.
  static constexpr Real rounder = static_cast<Real>((Bits{3} << (fraction_bits - 1)) + bias);

  static constexpr Real log2_e = static_cast<Real>(1.4426950408889634);
  static constexpr Real ln2 = static_cast<Real>(0.6931471805599453);
  static constexpr Real ln2_low = static_cast<Real>(is_float ? -1.904654299957768e-9 : 2.3190468138462996e-17);
};

/// The NaN that every output holds: all bits but the sign are set, which is also what CUDA narrows a NaN to.
template <typename Real>
__device__ inline Real canonical_nan() {
  return bit_cast<Real>(~typename Format<Real>::Bits{0} >> 1U);
}

template <typename Real>
__device__ inline bool is_finite(Real value) {
  return fabs(value) < Format<Real>::infinity;
}

/// True for NaN too.
template <typename Real>
__device__ inline bool is_bad_input(Real value) {
  return !(value < Format<Real>::infinity);
}

/// The largest size that `Storage` rounds to 0: half its smallest subnormal. It is 0 where storing does not narrow.
template <typename Storage>
constexpr Working<Storage> rounds_to_zero = 0;
template <>
inline constexpr float rounds_to_zero<Half> = 0x1p-25F;
template <>
inline constexpr float rounds_to_zero<Bfloat> = 0x1p-134F;

/// Half the gap above 1.
template <typename Storage>
constexpr Working<Storage> unit_roundoff = 1 / Format<Working<Storage>>::whole_limit;
template <>
inline constexpr float unit_roundoff<Half> = 0x1p-11F;
template <>
inline constexpr float unit_roundoff<Bfloat> = 0x1p-8F;

/// Rounds a result for storing, with one NaN and one zero.
template <typename Storage, typename Real>
__device__ inline Storage to_output(Real value) {
  if (fabs(value) <= rounds_to_zero<Storage>) value = 0;
  return static_cast<Storage>(fabs(value) <= Format<Real>::infinity ? value : canonical_nan<Real>());
}

/// 2^k, from k + Format::rounder. The lowest k, -bias, gives 0.
template <typename Real>
__device__ inline Real power_of_two(Real rounded) {
  return bit_cast<Real>(bit_cast<typename Format<Real>::Bits>(rounded) << Format<Real>::fraction_bits);
}

/// The sum of x^(n - Term) / n! for n from Term to Last, by Horner's rule.
template <int Term, int Last, typename Real>
__device__ inline Real exp_series(Real x) {
  constexpr auto coefficient = static_cast<Real>([] {
    double inverse_factorial = 1;
    for (int n = 2; n <= Term; ++n) inverse_factorial /= n;
    return inverse_factorial;
  }());
  if constexpr (Term == Last)
    return coefficient;
  else
    return fma(exp_series<Term + 1, Last>(x), x, coefficient);
}

/// exp(x) = 2^k exp(rest), with k = round(x / ln 2) and rest = x - k ln 2. The second factor is a Taylor series.
///
/// x may be up to a few units. The result is 0 below the normal range, and NaN stays NaN.
/// Its relative error is about an ulp, plus a fraction of the rounding that x itself has had.
template <typename Real>
__device__ inline Real plain_exp(Real x) {
  using F = Format<Real>;
  constexpr Real lowest = -F::bias * F::ln2;
  constexpr int last_term = F::is_float ? 7 : 13;
  x = x < lowest ? lowest : x;
  const Real rounded = fma(x, F::log2_e, F::rounder);
  const Real rest = fma(F::rounder - rounded, F::ln2, x);
  return exp_series<0, last_term>(rest) * power_of_two(rounded);
}

/// log(x) = 2 (ratio + ratio^3 / 3 + ratio^5 / 5 + ...), with ratio = (x - 1) / (x + 1).
/// x lies between 1/sqrt(2) and sqrt(2).
template <typename Real>
__device__ inline Real log_near_one(Real x) {
  constexpr int last_power = Format<Real>::is_float ? 9 : 21;
  const Real excess = x - 1;
  const Real ratio = excess / (x + 1);
  const Real square = ratio * ratio;
  Real series = 0;
  LOSSCHECK_UNROLL
  for (int odd = last_power; odd >= 3; odd -= 2) {
    series = fma(series, square, Real{2} / static_cast<Real>(odd));
  }
  // 2 ratio = excess - ratio * excess, which keeps the leading term exact.
  return fma(ratio, fma(series, square, -excess), excess);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
