#pragma once

// The first and last stage for a joiner's logits, one row to a node: for every transducer but the simple one.
#include "kernels/device/rows.h"
#include "kernels/lattices/transducer_lattice.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// All that the gradient needs to know of a row beyond its logits.
template <typename Real>
struct alignas(16) RowRecord {
  Normaliser<Real> normaliser;
  ArcValues<Real> probability;
};

/// HAT's blank is a sigmoid: a softmax over its input and 0.
template <typename Real>
__device__ Normaliser<Real> gate_normaliser(Real input) {
  if (is_bad_input(input)) return {.shift = 0, .scale = canonical_nan<Real>()};
  return {.shift = max_of(input, Real{0}), .scale = 1 / (1 + plain_exp(-fabs(input)))};
}

/// A lane's own row.
struct JoinerRow {
  int64_t index;  ///< The row's place in [B, T, width], or -1 if the lane has none.
  int64_t b;
  int t;
  int r;        ///< The row's place in its frame.
  int u;        ///< Its position in the lattice: r plus the start of the frame's window.
  bool inside;  ///< False in padding, and in a lane with no row.
};

__device__ inline JoinerRow own_joiner_row(const Batch& batch, const RowPlan& plan, int width) {
  const int64_t index = plan.owned_row();
  if (index < 0) return {.index = index, .b = 0, .t = 0, .r = 0, .u = 0, .inside = false};
  const auto [frame, r] = split(index, width);
  const auto [b, t] = split(frame, batch.frames);
  if (t >= batch.sequences[b].frames) return {.index = index, .b = b, .t = t, .r = r, .u = r, .inside = false};
  const int u = r + (batch.window_starts != nullptr ? batch.window_starts[frame] : 0);
  return {.index = index, .b = b, .t = t, .r = r, .u = u, .inside = u <= batch.sequences[b].symbols};
}

template <typename Storage>
struct Joiner {
  using Real = Working<Storage>;

  TransducerLattice<Real> lattice;
  int width;  ///< Rows to a frame: R or U + 1.
  RowPlan plan;
  bool keeps_records;        ///< For the gradient, or for an op that goes on to score more blanks.
  RowRecord<Real>* records;  ///< [B, T, width]
  TwoFloat<Real> discount;   ///< -sigma
  Real limit;                ///< `clamp`, or infinity.
  bool log_scores;
  bool hat;

  Joiner(const losscheck_problem& problem, Arena& arena);
  /// The first V inputs of each row.
  [[nodiscard]] Rows<Storage> rows(const losscheck_problem& problem, const char* name,
                                   const losscheck_array& array) const;
  /// `logits` and `grad` are [B, T, width, V].
  void fill_arcs(const Rows<Storage>& logits, void* stream) const;
  void write_gradient(const Rows<Storage>& logits, const Rows<Storage>& grad, LossWeights<Real> grad_loss,
                      void* stream) const;
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
