#pragma once

#include "kernels/device/two_float.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// A non-negative number of almost any size: mantissa * 4^exponent. Lattices hold these in place of logarithms, so
/// each step rounds relative to its own value, and needs no exp or log.
///
/// The exponent is a multiple of 1/2, and -inf means zero. (Base 4 keeps exp(-FLT_MAX) in range.) A normalised
/// mantissa lies in [1, 2). Sums and products leave it larger, which is harmless for a few dozen operations.
template <typename Real>
struct alignas(2 * sizeof(Real)) Extended {
  Real mantissa;
  Real exponent;

  __device__ static Extended zero() { return {1, -Format<Real>::infinity}; }
  __device__ static Extended one() { return {1, 0}; }
  [[nodiscard]] __device__ bool is_zero() const { return !(exponent > -Format<Real>::infinity); }
};

/// 4^exponent for an exponent up to a few units; 0 for NaN and below the normal range.
template <typename Real>
__device__ inline Real power_of_four(Real exponent) {
  return power_of_two(fma(max_of(exponent, Real{-0.5} * Format<Real>::bias), Real{2}, Format<Real>::rounder));
}

template <typename Real>
__device__ inline Extended<Real> operator*(Extended<Real> a, Extended<Real> b) {
  return {.mantissa = a.mantissa * b.mantissa, .exponent = a.exponent + b.exponent};
}

template <typename Real>
__device__ inline Extended<Real> operator+(Extended<Real> a, Extended<Real> b) {
  const Real exponent = max_of(a.exponent, b.exponent);
  return {.mantissa =
              fma(a.mantissa, power_of_four(a.exponent - exponent), b.mantissa * power_of_four(b.exponent - exponent)),
          .exponent = exponent};
}

/// Moves the mantissa's own binary exponent, `doublings`, into the exponent: m 2^d 4^e = m 4^(e + d / 2).
/// Exact. The mantissa must be a normal number, unless the value is zero.
template <typename Real>
__device__ inline Extended<Real> normalised(Extended<Real> value) {
  using F = Format<Real>;
  using Bits = typename F::Bits;
  constexpr Real whole = F::whole_limit / 2;  // Its lowest bits count in ones.
  const auto bits = bit_cast<Bits>(value.mantissa);
  const Real doublings = bit_cast<Real>(bits >> F::fraction_bits | bit_cast<Bits>(whole)) - (whole + F::bias);
  const Bits fraction = bits & ((Bits{1} << F::fraction_bits) - 1);
  return {.mantissa = bit_cast<Real>(fraction | bit_cast<Bits>(Real{1})),
          .exponent = fma(doublings, Real{0.5}, value.exponent)};
}

/// factor * exp(score), normalised. `factor` is positive, and neither huge nor tiny.
///
///   exp(score) = exp(rest) * 4^(doublings / 2),   doublings = round(score / ln 2),   rest = score - doublings ln 2
template <typename Real>
__device__ inline Extended<Real> extended_exp(TwoFloat<Real> score, Real factor = 1) {
  using F = Format<Real>;
  const Real exponent = score.high * (F::log2_e / 2);
  // An exponent this large has no fraction, so its own rounding outweighs any mantissa.
  if (!(fabs(exponent) < F::whole_limit / 2)) return {.mantissa = 1, .exponent = exponent};
  const Real doublings = rint(2 * exponent);
  const Real rest = fma(-doublings, F::ln2, score.high) + fma(-doublings, F::ln2_low, score.low);
  return normalised(Extended<Real>{.mantissa = plain_exp(rest) * factor, .exponent = doublings / 2});
}

/// log(value) = exponent * ln 4 + log(mantissa), with the mantissa first brought within a factor sqrt(2) of 1.
template <typename Real>
__device__ inline TwoFloat<Real> extended_log(Extended<Real> value) {
  using F = Format<Real>;
  constexpr auto sqrt2 = static_cast<Real>(1.4142135623730951);
  value = normalised(value);
  if (value.mantissa > sqrt2) value = {.mantissa = value.mantissa / 2, .exponent = value.exponent + Real{0.5}};
  const TwoFloat<Real> ln4{2 * F::ln2, 2 * F::ln2_low};
  return TwoFloat<Real>{value.exponent, 0} * ln4 + TwoFloat<Real>{log_near_one(value.mantissa), 0};
}

/// value / 4^exponent, for a quotient that is at most a few units.
template <typename Real>
__device__ inline Real to_plain(Extended<Real> value, Real exponent = 0) {
  const Real gap = value.exponent - exponent;
  return value.mantissa * power_of_four(gap > 2 ? Real{2} : gap);
}

/// A long sum of normalised numbers, whose error does not grow with their count.
template <typename Real>
struct ExtendedSum {
  CompensatedSum<Real> mantissa;
  Real exponent = -Format<Real>::infinity;

  __device__ void add(Extended<Real> term) {
    const Real larger = max_of(exponent, term.exponent);
    mantissa.scale(power_of_four(exponent - larger));
    mantissa.add(term.mantissa * power_of_four(term.exponent - larger));
    exponent = larger;
  }
  [[nodiscard]] __device__ Extended<Real> value() const { return normalised(Extended<Real>{mantissa.sum, exponent}); }
};

/// The weight of the paths through one arc, in units of the total's power of four. All the flows across a cut of the
/// lattice add up to the total's mantissa, but for drift; dividing by their sum cancels that drift.
/// The limit keeps a flow in the range of the fixed-point sums.
template <typename Real>
__device__ inline Real flow_of(Extended<Real> through, Extended<Real> total) {
  return min_of(to_plain(through, total.exponent), Real{4});
}

/// Flows are summed in fixed point: integer sums are exact, so any order, and atomics, give the same bits.
using FlowSum = unsigned long long;  // NOLINT(google-runtime-int): the type that atomicAdd takes.

/// A flow of 1 in fixed point. It leaves room for sums below 64.
constexpr double flow_unit = 0x1p58;

template <typename Real>
__device__ inline FlowSum to_fixed(Real flow) {
  return static_cast<FlowSum>(flow * static_cast<Real>(flow_unit));
}

template <typename Real>
__device__ inline Real from_fixed(FlowSum sum) {
  return static_cast<Real>(sum) * static_cast<Real>(1 / flow_unit);
}

/// The occupancy of `flow`, given the sum over its cut.
template <typename Real>
__device__ inline Real occupancy_of(Real flow, FlowSum cut) {
  return cut == 0 ? 0 : min_of(flow / from_fixed<Real>(cut), Real{1});
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
