#pragma once

#include "kernels/device/sweep.h"
#include "kernels/loss.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// Position u holds two of CTC's states: the blank before symbol u, and that symbol.
template <typename Real>
struct alignas(16) StatePair {
  Extended<Real> blank;
  Extended<Real> label;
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
  StatePair<Real>* alpha;
  StatePair<Real>* beta;
  Extended<Real>* totals;  ///< [B]
  Extended<Real>* handoff;
  int64_t handoff_stride;
  bool loss_only;

  CtcLattice(const losscheck_problem& problem, Arena& arena);
  void solve(const LossOutput<Real>& output, void* stream) const;
  void read_stage(losscheck_stage stage, Real* values, void* stream) const;

  [[nodiscard]] __device__ int64_t first_slot(int64_t b, int t) const { return (b * batch.frames + t) * batch.slots; }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
