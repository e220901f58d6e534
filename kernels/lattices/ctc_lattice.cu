#include "kernels/lattices/ctc_lattice.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// With a(t) the weight that enters a state in frame t, and w the weight of its class there:
///
///   a_blank(t+1, u) = a_blank(t, u) w + a_label(t, u-1) w
///   a_label(t+1, u) = a_label(t, u) w + a_blank(t, u) w + [y_u != y_(u-1)] a_label(t, u-1) w
///
/// One step past the last frame, a_blank(T, U) is the total of all paths.
template <typename Real>
class CtcState {
 public:
  using Weights = StatePair<Real>;

  __device__ CtcState(const CtcLattice<Real>& lattice, int64_t b, bool mirrored, int position) {
    const Batch& batch = lattice.batch;
    const Sequence& sequence = batch.sequences[b];
    const auto label_at = [&](int p) { return batch.label(b, mirrored ? sequence.symbols - 1 - p : p); };
    const bool has_label = position < sequence.symbols;
    const int frames = position <= sequence.symbols ? sequence.frames : 0;
    const Extended<Real>* first = lattice.weights + lattice.first_slot(b, mirrored ? greater(frames - 1, 0) : 0);
    const int stride = mirrored ? -batch.slots : batch.slots;
    blank_weights_ = Cursor(first, stride, frames, 0);
    const int label_slot = has_label ? batch.slot(b, label_at(position)) : 0;
    label_weights_ = Cursor(first + label_slot, stride, has_label ? frames : 0, 0);
    StatePair<Real>* first_stored = (mirrored ? lattice.beta : lattice.alpha) + lattice.layout(b, 0, position);
    stored_ = Cursor(first_stored, lattice.layout.lanes, lattice.loss_only ? 0 : frames, 0);
    skips_ = has_label && position > 0 && label_at(position) != label_at(position - 1);
    blank_ = position == 0 ? Extended<Real>::one() : Extended<Real>::zero();
  }

  __device__ Weights load() {
    return {.blank = blank_weights_.read(Extended<Real>::one()), .label = label_weights_.read(Extended<Real>::zero())};
  }

  __device__ void advance(Weights weights, Extended<Real> previous_label) {
    const Extended<Real> into_blank = blank_ + previous_label;
    const Extended<Real> into_label = label_ + (skips_ ? into_blank : blank_);
    stored_.write({.blank = into_blank, .label = into_label});
    blank_ = into_blank * weights.blank;
    label_ = into_label * weights.label;
  }

  [[nodiscard]] __device__ Extended<Real> outgoing() const { return label_; }
  [[nodiscard]] __device__ Extended<Real> total() const { return blank_; }
  __device__ void normalise() {
    blank_ = normalised(blank_);
    label_ = normalised(label_);
  }

 private:
  Extended<Real> blank_;
  Extended<Real> label_ = Extended<Real>::zero();
  Cursor<const Extended<Real>> blank_weights_;
  Cursor<const Extended<Real>> label_weights_;
  Cursor<StatePair<Real>> stored_;
  bool skips_;
};

/// Block b computes sequence b's alpha, and block B + b its beta.
template <typename Real>
__global__ void __launch_bounds__(most_sweep_threads) ctc_sweep(CtcLattice<Real> lattice, LossOutput<Real> output) {
  const bool mirrored = blockIdx.x >= lattice.batch.size;
  const int64_t b = blockIdx.x - (mirrored ? lattice.batch.size : 0);
  Sequence& sequence = lattice.batch.sequences[b];
  sweep(
      sequence.frames + 1, sequence.symbols + 1, 0, lattice.handoff + blockIdx.x * lattice.handoff_stride,
      shared_storage<SweepStorage<Real>>(),
      [&](int position, int /*time 0*/) { return CtcState<Real>(lattice, b, mirrored, position); },
      [&](const CtcState<Real>& last) {
        if (mirrored) return;
        lattice.totals[b] = last.total();
        output.store(sequence, b, last.total());
      });
}

/// One state's factors in one frame.
template <typename Real>
struct StateWeights {
  Extended<Real> alpha;
  Extended<Real> weight;
  Extended<Real> beta;

  [[nodiscard]] __device__ Real flow(Extended<Real> total) const { return flow_of(alpha * weight * beta, total); }
};

template <typename Real>
__device__ StateWeights<Real> state_at(const CtcLattice<Real>& lattice, const Sequence& sequence, int64_t b, int t,
                                       int u, int slot) {
  const bool is_label = slot > 0;
  const StatePair<Real>& alpha = lattice.alpha[lattice.layout(b, t, u)];
  const StatePair<Real>& beta =
      lattice.beta[lattice.layout(b, sequence.frames - 1 - t, sequence.symbols - u - (is_label ? 1 : 0))];
  return {.alpha = is_label ? alpha.label : alpha.blank,
          .weight = lattice.weights[lattice.first_slot(b, t) + slot],
          .beta = is_label ? beta.label : beta.blank};
}

/// One warp to a frame: sums the states' flows by slot.
template <typename Real>
__global__ void ctc_flows(CtcLattice<Real> lattice) {
  const Batch& batch = lattice.batch;
  const auto [b, t] = split(global_warp(), batch.frames);
  if (b >= batch.size) return;
  const Sequence sequence = batch.sequences[b];
  if (t >= sequence.frames || sequence.has_paths == 0) return;

  const Extended<Real> total = lattice.totals[b];
  FlowSum* slot_flows = lattice.slot_flows + lattice.first_slot(b, t);
  FlowSum blanks = 0;
  FlowSum labels = 0;
  for (int u = lane_index(); u <= sequence.symbols; u += warp_size) {
    blanks += to_fixed(state_at(lattice, sequence, b, t, u, 0).flow(total));
    if (u == sequence.symbols) break;
    const int slot = batch.slot(b, batch.label(b, u));
    const FlowSum flow = to_fixed(state_at(lattice, sequence, b, t, u, slot).flow(total));
    labels += flow;
    if (flow != 0) atomicAdd(&slot_flows[slot], flow);
  }
  blanks = group_sum(blanks);
  labels = group_sum(labels);
  if (lane_index() != 0) return;
  slot_flows[0] = blanks;
  lattice.frame_flows[global_warp()] = blanks + labels;
}

/// A deep sequence's alpha, beta or occupancy.
template <typename Real>
__device__ Real deep_stage(const CtcLattice<Real>& lattice, losscheck_stage stage, int64_t b, int t, int s) {
  const DeepState<Real> state = *lattice.template deep_cell<DeepState<Real>>(b, t, s);
  if (stage == LOSSCHECK_ALPHA) return state.log_alpha;
  if (stage == LOSSCHECK_BETA) return state.log_beta;
  return occupancy_of(state.flow, lattice.frame_flows[b * lattice.batch.frames + t]);
}

template <typename Real>
__global__ void ctc_stage(CtcLattice<Real> lattice, StageGrid grid, losscheck_stage stage, Real* values) {
  const Batch& batch = lattice.batch;
  grid.write(batch, values, [&](int64_t b, int t, int column) -> Real {
    const bool nodes = stage == LOSSCHECK_ALPHA || stage == LOSSCHECK_BETA;
    const bool is_label =
        nodes ? column % 2 == 1 : stage == LOSSCHECK_SYMBOL_OCCUPANCY || stage == LOSSCHECK_SYMBOL_SCORE;
    const int u = nodes ? column / 2 : column;
    const Sequence& sequence = batch.sequences[b];
    const StateWeights<Real> state =
        state_at(lattice, sequence, b, t, u, is_label ? batch.slot(b, batch.label(b, u)) : 0);
    if (stage == LOSSCHECK_SYMBOL_SCORE || stage == LOSSCHECK_BLANK_SCORE) return extended_log(state.weight).high;
    if (sequence.is_deep()) return deep_stage(lattice, stage, b, t, 2 * u + (is_label ? 1 : 0));
    if (nodes) return extended_log(stage == LOSSCHECK_ALPHA ? state.alpha * state.weight : state.beta).high;
    if (sequence.has_paths == 0) return 0;
    return occupancy_of(state.flow(lattice.totals[b]), lattice.frame_flows[b * batch.frames + t]);
  });
}

}  // namespace

template <typename Real>
CtcLattice<Real>::CtcLattice(const losscheck_problem& problem, Arena& arena)
    : batch(problem, arena),
      layout(batch.frames, batch.positions(), false),
      handoff_stride(handoff_size(batch.frames + 1, batch.positions())),
      loss_only(problem.loss_only != 0) {
  const int64_t kept = loss_only ? 0 : batch.size;
  weights = arena.take<Extended<Real>>({batch.size, batch.frames, batch.slots});
  slot_flows = arena.take<FlowSum>({kept, batch.frames, batch.slots});
  frame_flows = arena.take<FlowSum>({kept, batch.frames});
  alpha = arena.take<StatePair<Real>>({kept, layout.cells_per_sequence()});
  beta = arena.take<StatePair<Real>>({kept, layout.cells_per_sequence()});
  totals = arena.take<Extended<Real>>({batch.size});
  // A deep sequence's front borrows the memory of its weights, if that is large enough.
  handoff = arena.take<Extended<Real>>({batch.size + kept, handoff_stride});
  const auto weight_bytes = static_cast<double>(sizeof(Extended<Real>)) * batch.frames * batch.slots;
  const bool has_room = weight_bytes >= static_cast<double>(sizeof(Wide) * states());
  deep_fronts = has_room ? nullptr : arena.take<Wide>({batch.size, states()});
}

template <typename Real>
void CtcLattice<Real>::solve(const LossOutput<Real>& output, void* stream) const {
  launch(ctc_sweep<Real>, batch.size * (loss_only ? 1 : 2), sweep_threads(batch.positions()), stream, *this, output);
  if (!loss_only) launch_threads(ctc_flows<Real>, batch.size * batch.frames * warp_size, stream, *this);
}

template <typename Real>
void CtcLattice<Real>::read_stage(losscheck_stage stage, Real* values, void* stream) const {
  const StageGrid grid(batch, stage, true);
  if (grid.cells > 0) check_pointer("values", values, sizeof(Real));
  launch_threads(ctc_stage<Real>, grid.cells, stream, *this, grid, stage, values);
}

template struct CtcLattice<float>;
template struct CtcLattice<double>;

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
