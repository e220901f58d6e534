#pragma once

#include "kernels/device/rows.h"
#include "kernels/lattices/batch.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// How far rounding can lift the sum of a row of probabilities above 1. Computing a log-softmax errs at the size of the
/// logits' logsumexp, and storing it errs by the row's entropy, which is below the number of bits in `classes`.
template <typename Storage>
__device__ inline Working<Storage> rounding_slack(int classes) {
  using Real = Working<Storage>;
  constexpr Real largest_logsumexp = 64;
  Real bits = 0;
  for (int rest = classes; rest > 0; rest /= 2) bits += 1;
  return largest_logsumexp * unit_roundoff<Real> + bits * unit_roundoff<Storage>;
}

/// Marks what one row of log-scores shows about its sequence.
template <typename Storage, typename Real>
__device__ inline void inspect_log_scores(Sequence& sequence, RowSum<Real> row, int classes) {
  // Large positive scores could cancel a mask in the total.
  if (row.shift * static_cast<Real>(sequence.frames + sequence.symbols) > deep_score) sequence.mark(Sequence::deep);
  if (row.sum * plain_exp(min_of(row.shift, Real{1})) > 1 + rounding_slack<Storage>(classes))
    sequence.mark(Sequence::unnormalised);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
