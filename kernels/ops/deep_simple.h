#pragma once

// The scores of the simple loss under deep masks.
//
// Masks reach its normalisers too: that of the unigram, if `lm` masks a class in every row, and those of a pair or a
// frame, if the two sides mask every class between them. Such a logarithm does not fit its TwoFloat. It is stored
// *anchored* instead: as the index of its largest term, and the sum relative to that term.
#include "kernels/ops/simple.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// Only a deep sequence can give weight to a class with a unigram this low.
constexpr float anchored_below = -4 * deep_score;
/// The sum is stored times this, so that an ordinary sequence reads an anchored unigram as a mask.
constexpr float anchor_tag = -0x1p64F;

/// True for a logarithm that is anchored, or is about to be.
template <typename Real>
__device__ inline bool is_anchored(TwoFloat<Real> stored) {
  return stored.high < anchored_below && is_finite(stored.high);
}

template <typename Real>
__device__ inline TwoFloat<Real> anchored(int64_t peak_index, double sum) {
  return {.high = static_cast<Real>(sum) * anchor_tag,
          .low = bit_cast<Real>(static_cast<typename Format<Real>::Bits>(peak_index))};
}

/// The logarithm that `stored` stands for. `term(i)` is its i-th term.
template <typename Real, typename Term>
__device__ inline Wide log_sum_of(TwoFloat<Real> stored, Term term) {
  if (!is_anchored(stored)) return widen(stored);
  const auto peak_index = static_cast<int64_t>(bit_cast<typename Format<Real>::Bits>(stored.low));
  return term(peak_index) + wide_log(stored.high * (1 / anchor_tag));
}

/// Each normaliser's terms, and the log-probabilities that follow from it.
template <typename Storage>
struct WideSimple {
  using Real = Working<Storage>;

  const Simple<Storage>& simple;

  /// `row` counts through the whole batch.
  [[nodiscard]] __device__ Wide unigram_term(int64_t row, int v) const {
    const auto [b, u] = split(row, simple.lm.rows);
    return simple.lm.wide_score(b, u, v);
  }
  [[nodiscard]] __device__ Wide log_unigram(int v) const {
    return log_sum_of(simple.log_unigram[v], [&](int64_t row) { return unigram_term(row, v); });
  }

  [[nodiscard]] __device__ Wide joint_term(int64_t b, int t, int u, int v) const {
    return simple.am.wide_score(b, t, v) + simple.lm.wide_score(b, u, v);
  }
  [[nodiscard]] __device__ Wide joint_normaliser(int64_t b, int t, int u) const {
    return log_sum_of(simple.pairs[simple.pair_index(b, t, u)].log_normaliser,
                      [&](int64_t v) { return joint_term(b, t, u, static_cast<int>(v)); });
  }

  [[nodiscard]] __device__ Wide acoustic_term(int64_t b, int t, int v) const {
    return simple.am.wide_score(b, t, v) + log_unigram(v);
  }
  [[nodiscard]] __device__ Wide acoustic_normaliser(int64_t b, int t) const {
    return log_sum_of(simple.acoustic_normalisers[b * simple.am.rows + t],
                      [&](int64_t v) { return acoustic_term(b, t, static_cast<int>(v)); });
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
