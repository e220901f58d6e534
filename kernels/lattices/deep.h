#pragma once

// What the solvers of deep sequences share (see device/wide.h). Such a solver runs after the ordinary lattice, which
// has marked its sequences and left them without paths. It has one block to a sequence, and the others return at once.
// It reads the scores anew from the inputs, and borrows the sequence's own part of the workspace.
#include "kernels/lattices/batch.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

constexpr int most_deep_threads = 256;

template <typename... Parameters, typename... Arguments>
void launch_deep(void (*kernel)(Parameters...), const Batch& batch, void* stream, const Arguments&... arguments) {
  const int threads = lesser(divide_up(batch.positions(), warp_size) * warp_size, most_deep_threads);
  launch(kernel, batch.size, threads, stream, arguments...);
}

/// Large positive scores could cancel in the total, and so hide how large the partial sums are.
__device__ inline void check_arc_score(Sequence& sequence, Wide score) {
  if (score.high * (sequence.frames + sequence.symbols) > deepest_resolved_score) sequence.mark(Sequence::unresolved);
}

/// True if the occupancies can be had from `log_total`.
__device__ inline bool is_resolved(const Sequence& sequence, Wide log_total) {
  return !sequence.has(Sequence::unresolved) && fabs(log_total.high) <= deepest_resolved_score;
}

/// Stores the loss and status of a deep sequence, and tells the gradient's kernels what to make of it.
template <typename Real>
struct DeepOutput {
  LossOutput<Real> output;
  std::int32_t* status;  ///< [B], or null.

  /// All threads must call it, as the last thing they do.
  __device__ void store(Sequence& sequence, int64_t b, Wide log_total) const {
    __syncthreads();  // No thread reads the sequence's state any more.
    if (thread_index() != 0) return;
    const auto loss = static_cast<Real>((log_total * widen(output.factor)).high);
    const bool feasible = loss != Format<Real>::infinity;
    output.losses[b] = to_output<Real>(feasible ? output.floored(sequence, loss) : output.infeasible);
    if (!feasible) return;
    if (is_resolved(sequence, log_total)) {
      sequence.has_paths = 1;
      return;
    }
    sequence.mark(Sequence::unresolved);
    sequence.invalid = 1;
    if (status != nullptr) status[b] = LOSSCHECK_UNRESOLVED;
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
