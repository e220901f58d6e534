// CTC for a deep sequence, in log space, over the states s = blank, y_0, blank, ..., blank:
//
//   entering(t, s) = log(exp left(t-1, s) + exp left(t-1, s-1) + [the class differs] exp left(t-1, s-2))
//   left(t, s)     = entering(t, s) + score(t, s)
//
// alpha is `left`, and beta is `entering` for the reversed frames and states. A state's flow is
// exp(alpha + beta - total). The first pass leaves beta in the state's cell, and the second a DeepState.
#include "kernels/lattices/deep_ctc.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

template <typename Storage>
class DeepCtc {
  using Real = Working<Storage>;

 public:
  __device__ DeepCtc(const CtcLattice<Real>& lattice, const CtcInputs<Storage>& inputs, int64_t b)
      : lattice_(lattice),
        batch_(lattice.batch),
        inputs_(inputs),
        sequence_(lattice.batch.sequences[b]),
        b_(b),
        states_(2 * sequence_.symbols + 1),
        front_(lattice.deep_front(b)) {}

  /// All threads must call it.
  __device__ void solve(const DeepOutput<Real>& output) const {
    const Wide log_total = sweep_frames(true, [&](int t, int s, Wide beta, Wide score) {
      check_arc_score(sequence_, score);
      if (lattice_.loss_only) return;
      *lattice_.template deep_cell<Wide>(b_, t, s) = beta;
      if (s == 0) lattice_.frame_flows[b_ * batch_.frames + t] = 0;
    });
    if (!lattice_.loss_only) {
      const bool resolved = is_resolved(sequence_, log_total);
      sweep_frames(false, [&](int t, int s, Wide entering, Wide score) {
        const Wide alpha = entering + score;
        const Wide beta = *lattice_.template deep_cell<Wide>(b_, t, s);
        const double flow = resolved ? share_of(alpha + beta, log_total) : 0;
        *lattice_.template deep_cell<DeepState<Real>>(b_, t, s) = {.log_alpha = static_cast<Real>(alpha.high),
                                                                   .log_beta = static_cast<Real>(beta.high),
                                                                   .flow = static_cast<Real>(flow)};
        add_flow(t, s, to_fixed(flow));
      });
      restore_weights();
    }
    output.store(sequence_, b_, log_total);
  }

 private:
  [[nodiscard]] __device__ int class_of(int s) const { return s % 2 == 0 ? batch_.blank : batch_.label(b_, s / 2); }
  [[nodiscard]] __device__ Normaliser<Real> normaliser(int t) const {
    return inputs_.normalisers[b_ * batch_.frames + t];
  }
  [[nodiscard]] __device__ Real logit(int t, int v) const {
    return inputs_.logits.load(inputs_.logits.offset(b_, t), v);
  }

  /// Calls `visit(t, s, entering, score)` for each frame and state, and returns the log-weight of all paths.
  template <typename Visit>
  __device__ Wide sweep_frames(bool mirrored, Visit visit) const {
    const auto state_at = [&](int place) { return mirrored ? states_ - 1 - place : place; };
    for (int place = thread_index(); place < states_; place += block_size()) {
      front_[place] = place == 0 ? Wide{0, 0} : log_zero();
    }
    __syncthreads();  // Publishes the front.

    for (int step = 0; step < sequence_.frames; ++step) {
      const int t = mirrored ? sequence_.frames - 1 - step : step;
      // From the top down, since a place reads only itself and those below it.
      for (int top = states_ - 1; top >= 0; top -= block_size()) {
        const int place = top - thread_index();
        Wide left = log_zero();
        if (place >= 0) {
          const int v = class_of(state_at(place));
          const Wide entering = sum_front(place, place >= 2 && v != class_of(state_at(place - 2)));
          const Wide score = normaliser(t).wide_score(logit(t, v));
          visit(t, state_at(place), entering, score);
          left = entering + score;
        }
        __syncthreads();  // These places have been read.
        if (place >= 0) front_[place] = left;
      }
      __syncthreads();  // Publishes this frame.
    }
    const Wide log_total = sum_front(states_ - 1, false);
    __syncthreads();  // Frees the front.
    return log_total;
  }

  [[nodiscard]] __device__ Wide sum_front(int place, bool skips) const {
    LogSum sum;
    sum.add(front_[place]);
    if (place >= 1) sum.add(front_[place - 1]);
    if (skips) sum.add(front_[place - 2]);
    return sum.value();
  }

  __device__ void add_flow(int t, int s, FlowSum flow) const {
    if (flow == 0) return;
    atomicAdd(&lattice_.slot_flows[lattice_.first_slot(b_, t) + batch_.slot(b_, class_of(s))], flow);
    atomicAdd(&lattice_.frame_flows[b_ * batch_.frames + t], flow);
  }

  /// Computes the weights again for the gradient, since the front may have borrowed their memory.
  __device__ void restore_weights() const {
    for (int64_t i = thread_index(); i < int64_t{sequence_.frames} * sequence_.slots; i += block_size()) {
      const auto [frame, slot] = split(i, sequence_.slots);
      const auto t = static_cast<int>(frame);
      const int v = batch_.class_of_slot[b_ * batch_.slots + slot];
      lattice_.weights[lattice_.first_slot(b_, t) + slot] = normaliser(t).weight(logit(t, v));
    }
  }

  const CtcLattice<Real>& lattice_;
  const Batch& batch_;
  const CtcInputs<Storage>& inputs_;
  Sequence& sequence_;
  int64_t b_;
  int states_;
  Wide* front_;  ///< [2 U_b + 1]: `left` of the last frame, in the order of the sweep.
};

template <typename Storage, typename Real>
__global__ void __launch_bounds__(most_deep_threads)
    deep_ctc(CtcLattice<Real> lattice, CtcInputs<Storage> inputs, DeepOutput<Real> output) {
  if (!lattice.batch.sequences[blockIdx.x].is_deep()) return;
  DeepCtc<Storage>(lattice, inputs, blockIdx.x).solve(output);
}

}  // namespace

template <typename Storage>
void CtcInputs<Storage>::solve_deep(const CtcLattice<Real>& lattice, const DeepOutput<Real>& output,
                                    void* stream) const {
  launch_deep(deep_ctc<Storage, Real>, lattice.batch, stream, lattice, *this, output);
}

template struct CtcInputs<Half>;
template struct CtcInputs<Bfloat>;
template struct CtcInputs<float>;
template struct CtcInputs<double>;

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
