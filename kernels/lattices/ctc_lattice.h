#pragma once

#include "kernels/device/sweep.h"
#include "kernels/lattices/loss.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// Position u holds two of CTC's states: the blank before symbol u, and that symbol.
template <typename Real>
struct alignas(16) StatePair {
  Extended<Real> blank;
  Extended<Real> label;
};

/// What a deep sequence keeps of a state, in place of its alpha and beta.
template <typename Real>
struct DeepState {
  Real log_alpha;
  Real log_beta;
  Real flow;
};

/// From the weights of a frame's classes to how often each is used.
///
/// beta is alpha for the reversed frames and labels, and is stored in that mirrored order. Both leave out the weight
/// of their own frame, so the paths through a state weigh alpha * weight * beta.
template <typename Real>
struct CtcLattice {
  Batch batch;
  LatticeLayout layout;
  Extended<Real>* weights;  ///< [B, T, slots]; the caller fills these in.
  FlowSum* slot_flows;      ///< [B, T, slots]; the caller zeroes these.
  FlowSum* frame_flows;     ///< [B, T]
  StatePair<Real>* alpha;   ///< [B, cells], in `layout`.
  StatePair<Real>* beta;    ///< [B, cells], in `layout`.
  Extended<Real>* totals;   ///< [B]
  Extended<Real>* handoff;  ///< [2 B, handoff_stride]: one row for each block of the sweep.
  int64_t handoff_stride;
  Wide* deep_fronts;  ///< [B, 2 U + 1], or null where a sequence's weights have room for its front.
  bool loss_only;

  CtcLattice(const losscheck_problem& problem, Arena& arena);
  void solve(const LossOutput<Real>& output, void* stream) const;
  void read_stage(losscheck_stage stage, Real* values, void* stream) const;

  [[nodiscard]] __device__ int64_t first_slot(int64_t b, int t) const { return (b * batch.frames + t) * batch.slots; }

  [[nodiscard]] __host__ __device__ int64_t states() const { return 2 * int64_t{batch.symbols} + 1; }
  /// Room for a number for each state.
  [[nodiscard]] __device__ Wide* deep_front(int64_t b) const {
    return deep_fronts != nullptr ? deep_fronts + b * states() : reinterpret_cast<Wide*>(weights + first_slot(b, 0));
  }
  /// A deep sequence has the whole of a position's alpha for its blank state, and of its beta for its label state.
  template <typename Cell>
  [[nodiscard]] __device__ Cell* deep_cell(int64_t b, int t, int state) const {
    static_assert(sizeof(Cell) <= sizeof(StatePair<Real>));
    return reinterpret_cast<Cell*>((state % 2 == 0 ? alpha : beta) + layout(b, t, state / 2));
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
