#pragma once

// The simple and smoothed losses, in memory O(B (TU + TV + UV)).
//
// With A = softmax(am[t]) and L = softmax(lm[u]), the joint softmax is A(v) L(v) / dot(A, L). So all normalisers are
// one matrix product, and each gradient is another. Where the two rows peak on different classes the dot product
// underflows; such a *hard pair* is summed directly, in extended range.
#include "kernels/device/rows.h"
#include "kernels/lattices/deep.h"
#include "kernels/lattices/transducer_lattice.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// A row's log-probabilities are x - shift + log_scale.
template <typename Real>
struct RowLogs {
  Real shift;
  TwoFloat<Real> log_scale;
};

/// `am` or `lm`, with each row's own softmax.
template <typename Storage>
struct Side {
  using Real = Working<Storage>;

  Rows<Storage> inputs;  ///< [B, rows, V]
  Real* probabilities;   ///< [B, rows, V]
  RowLogs<Real>* logs;   ///< [B, rows]
  int rows;              ///< T for `am`, and U + 1 for `lm`.

  [[nodiscard]] __device__ TwoFloat<Real> log_score(int64_t b, int row, int v) const {
    const RowLogs<Real> own = logs[b * rows + row];
    return exact_sum(inputs.load(inputs.offset(b, row), v), -own.shift) + own.log_scale;
  }
  [[nodiscard]] __device__ Wide wide_score(int64_t b, int row, int v) const {
    const RowLogs<Real> own = logs[b * rows + row];
    return exact_sum<double>(inputs.load(inputs.offset(b, row), v), -own.shift) + widen(own.log_scale);
  }
};

template <typename Real>
struct Pair {
  TwoFloat<Real> log_normaliser;
  Real product;  ///< dot(A, L), or 0 for a hard pair.
};

template <typename Storage>
struct Simple {
  using Real = Working<Storage>;

  TransducerLattice<Real> lattice;
  Side<Storage> am;
  Side<Storage> lm;
  TwoFloat<Real> joint_scale;  ///< 1 - lm_scale - am_scale
  TwoFloat<Real> lm_scale;
  TwoFloat<Real> am_scale;

  Pair<Real>* pairs;                 ///< [B, T, U+1]
  ArcValues<Real>* counts;           ///< [B, T, U+1]. A node's two counts add up to its n.
  Real* pair_weights;                ///< [B, T, U+1]: joint_scale * n / product.
  Real* frame_nodes;                 ///< [B, T]: n, summed over u.
  Real* frame_counts;                ///< [B, T, slots]
  ArcValues<Real>* position_counts;  ///< [B, U+1]

  // Only with am_only_scale.
  Extended<Real>* unigram_parts;         ///< [B, V]
  TwoFloat<Real>* log_unigram;           ///< [V]
  TwoFloat<Real>* acoustic_normalisers;  ///< [B, T], as logarithms.
  Real* unigram_gradient_parts;          ///< [B, V]
  Real* unigram_gradient;                ///< [V], with respect to log_unigram.
  Real* unigram_projections;             ///< [B, U+1]

  void fill_arcs(void* stream) const;
  /// Follows the lattice's own `solve`.
  void solve_deep(const losscheck_problem& problem, const DeepOutput<Real>& output, void* stream) const;
  /// `grad_am` is [B, T, V], and `grad_lm` [B, U+1, V].
  void write_gradients(const Rows<Storage>& grad_am, const Rows<Storage>& grad_lm, LossWeights<Real> grad_loss,
                       void* stream) const;

  [[nodiscard]] __host__ __device__ bool uses_unigram() const { return am_scale.high != 0; }
  [[nodiscard]] __device__ int64_t pair_index(int64_t b, int t, int u) const { return (b * am.rows + t) * lm.rows + u; }
  [[nodiscard]] __device__ TwoFloat<Real> unnormalised_score(int64_t b, int t, int u, int v) const {
    return am.log_score(b, t, v) + lm.log_score(b, u, v);
  }
  [[nodiscard]] __device__ TwoFloat<Real> acoustic_score(int64_t b, int t, int v) const {
    return am.log_score(b, t, v) + log_unigram[v] - acoustic_normalisers[b * am.rows + t];
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
