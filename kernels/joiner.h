#pragma once

// The first and last stage for a joiner's logits, one row to a node: full and pruned RNN-T, and TDT's tokens.
#include "kernels/device/rows.h"
#include "kernels/transducer_lattice.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// All that the gradient needs to know of a row beyond its logits.
template <typename Real>
struct alignas(16) RowRecord {
  Normaliser<Real> normaliser;
  ArcValues<Real> probability;
};

/// A lane's own row.
struct JoinerRow {
  int64_t index;
  int64_t b;
  int t;
  int r;
  int u;
  bool inside;  ///< False in padding, and in a lane with no row.
};

__device__ inline JoinerRow own_joiner_row(const Batch& batch, const RowPlan& plan, int width) {
  const int64_t index = plan.owned_row();
  if (index < 0) return {index, 0, 0, 0, 0, false};
  const auto [frame, r] = split(index, width);
  const auto [b, t] = split(frame, batch.frames);
  if (t >= batch.sequences[b].frames) return {index, b, t, r, r, false};
  const int u = r + (batch.window_starts != nullptr ? batch.window_starts[frame] : 0);
  return {index, b, t, r, u, u <= batch.sequences[b].symbols};
}

template <typename Storage>
struct Joiner {
  using Real = Working<Storage>;

  TransducerLattice<Real> lattice;
  int width;  ///< Rows to a frame: R or U + 1.
  RowPlan plan;
  RowRecord<Real>* records;
  TwoFloat<Real> discount;  ///< -sigma
  Real limit;               ///< `clamp`, or infinity.
  bool log_scores;
  bool hat;

  Joiner(const losscheck_problem& problem, Arena& arena);
  /// The first V inputs of each row.
  [[nodiscard]] Rows<Storage> rows(const losscheck_problem& problem, const char* name,
                                   const losscheck_array& array) const;
  void fill_arcs(const Rows<Storage>& logits, void* stream) const;
  void write_gradient(const Rows<Storage>& logits, const Rows<Storage>& grad, LossWeights<Real> grad_loss,
                      void* stream) const;
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
