#include "kernels/lattices/transducer_lattice.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// One position of a transducer's lattice. t' is t for the regular topology, and one frame away for the others:
///
///   alpha(t, u) = alpha(t-1, u) blank(t-1, u) + alpha(t', u-1) symbol(t', u-1),   alpha(0, 0) = 1
///   beta(t, u)  = blank(t, u) beta(t+1, u) + symbol(t, u) beta(t', u+1),          beta(T, U) = 1
///
/// beta is swept in mirrored order: its time is T - t, and its position U - u.
template <typename Real, bool Mirrored>
class TransducerState {
 public:
  using Weights = Arcs<Real>;

  __device__ TransducerState(const TransducerLattice<Real>& lattice, int64_t b, int position, int time) {
    const Sequence& sequence = lattice.batch.sequences[b];
    const bool inside = position <= sequence.symbols;
    const int u = Mirrored ? sequence.symbols - position : position;
    const int first_frame = Mirrored ? sequence.frames : 0;
    const int64_t first = inside ? lattice.layout(b, first_frame, u) : 0;
    const int stride = Mirrored ? -lattice.layout.lanes : lattice.layout.lanes;
    const int rows_without_arcs = Mirrored ? 1 : 0;
    const Arcs<Real>* first_arcs = lattice.arcs + first + int64_t{rows_without_arcs} * stride;
    const int arc_rows = inside ? sequence.frames : 0;
    arcs_ = Cursor(first_arcs, stride, arc_rows, time - rows_without_arcs);

    Extended<Real>* first_stored = (Mirrored ? lattice.beta : lattice.alpha) + first;
    const int stored_rows = inside && !lattice.loss_only ? sequence.frames + 1 : 0;
    stored_ = Cursor(first_stored, stride, stored_rows, time);
    kept_ = position == 0 ? Extended<Real>::one() : Extended<Real>::zero();
  }

  __device__ Weights load() { return arcs_.read({.blank = Extended<Real>::one(), .symbol = Extended<Real>::zero()}); }

  __device__ void advance(Weights arcs, Extended<Real> from_left) {
    const Extended<Real> node = Mirrored ? arcs.blank * kept_ + arcs.symbol * from_left : kept_ + from_left;
    stored_.write(node);
    kept_ = Mirrored ? node : node * arcs.blank;
    if constexpr (!Mirrored) emitted_ = node * arcs.symbol;
  }

  [[nodiscard]] __device__ Extended<Real> outgoing() const { return Mirrored ? kept_ : emitted_; }
  [[nodiscard]] __device__ Extended<Real> total() const { return kept_; }
  __device__ void normalise() {
    kept_ = normalised(kept_);
    if constexpr (!Mirrored) emitted_ = normalised(emitted_);
  }

 private:
  Extended<Real> kept_;  ///< What this position hands to its own next step.
  Extended<Real> emitted_ =
      Extended<Real>::zero();  ///< What alpha hands to the next position. beta hands on `kept_` itself.
  Cursor<const Arcs<Real>> arcs_;
  Cursor<Extended<Real>> stored_;
};

template <bool Mirrored, typename Real>
__device__ void sweep_sequence(const TransducerLattice<Real>& lattice, const LossOutput<Real>& output, int64_t b) {
  using State = TransducerState<Real, Mirrored>;
  Sequence& sequence = lattice.batch.sequences[b];
  sweep(
      sequence.frames + 1, sequence.symbols + 1, lattice.layout.skew,
      lattice.handoff + blockIdx.x * lattice.handoff_stride, shared_storage<SweepStorage<Real>>(),
      [&](int position, int time) { return State(lattice, b, position, time); },
      [&](const State& last) {
        if (Mirrored) return;
        lattice.totals[b] = last.total();
        output.store(sequence, b, last.total());
      });
}

/// Block b computes sequence b's alpha, and block B + b its beta.
template <typename Real>
__global__ void __launch_bounds__(most_sweep_threads)
    transducer_sweep(TransducerLattice<Real> lattice, LossOutput<Real> output) {
  if (blockIdx.x >= lattice.batch.size) return sweep_sequence<true>(lattice, output, blockIdx.x - lattice.batch.size);
  lattice.clear_cuts(blockIdx.x);
  sweep_sequence<false>(lattice, output, blockIdx.x);
}

template <typename Real>
__global__ void transducer_clear(TransducerLattice<Real> lattice) {
  const auto [b, t, u, has_arcs] = lattice.own_node();
  if (has_arcs)
    lattice.arcs[lattice.layout(b, t, u)] = {.blank = Extended<Real>::zero(), .symbol = Extended<Real>::zero()};
}

/// A constrained symbol arc also pays for the blank of the position that it reaches.
template <typename Real>
__global__ void transducer_constrain(TransducerLattice<Real> lattice) {
  const auto [b, t, u, has_arcs] = lattice.own_node();
  if (!has_arcs || u == lattice.batch.sequences[b].symbols) return;
  Extended<Real>& symbol = lattice.arcs[lattice.layout(b, t, u)].symbol;
  symbol = normalised(symbol * lattice.arcs[lattice.layout(b, t, u + 1)].blank);
}

/// One thread to a node: an arc's flow is alpha(source) * weight * beta(target). It also sums the flows of each cut.
template <typename Real>
__global__ void transducer_flows(TransducerLattice<Real> lattice) {
  const auto [b, t, u, has_arcs] = lattice.own_node();
  FlowSum crossing = 0;
  if (has_arcs && lattice.batch.sequences[b].has_paths != 0) {
    const LatticeLayout& layout = lattice.layout;
    const int64_t cell = layout(b, t, u);
    const Extended<Real> total = lattice.totals[b];
    const Extended<Real> alpha = lattice.alpha[cell];
    const Arcs<Real> arcs = lattice.arcs[cell];
    const bool last = u == lattice.batch.sequences[b].symbols;
    const Extended<Real> after_symbol =
        last ? Extended<Real>::zero() : lattice.beta[layout(b, t + 1 - layout.skew, u + 1)];
    const ArcValues<Real> flow{.blank = flow_of(alpha * arcs.blank * lattice.beta[cell + layout.lanes], total),
                               .symbol = flow_of(alpha * arcs.symbol * after_symbol, total)};
    lattice.flows[cell] = flow;
    crossing = to_fixed(flow.blank) + to_fixed(flow.symbol);
  }
  if (__ballot_sync(all_lanes, crossing != 0) == 0) return;
  crossing = group_sum(crossing);  // A warp's nodes lie on one cut.
  if (lane_index() == 0) atomicAdd(&lattice.cut(b, t, u), crossing);
}

template <typename Real>
__global__ void transducer_stage(TransducerLattice<Real> lattice, StageGrid grid, losscheck_stage stage, Real* values) {
  grid.write(lattice.batch, values, [&](int64_t b, int t, int u) -> Real {
    const int64_t cell = lattice.layout(b, t, u);
    switch (stage) {
      case LOSSCHECK_ALPHA: return extended_log(lattice.alpha[cell]).high;
      case LOSSCHECK_BETA: return extended_log(lattice.beta[cell]).high;
      case LOSSCHECK_BLANK_SCORE: return extended_log(lattice.arcs[cell].blank).high;
      case LOSSCHECK_SYMBOL_SCORE: return extended_log(lattice.arcs[cell].symbol).high;
      default: break;
    }
    if (lattice.batch.sequences[b].has_paths == 0) return 0;
    const ArcValues<Real> occupancy = lattice.occupancy(b, t, u);
    return stage == LOSSCHECK_BLANK_OCCUPANCY ? occupancy.blank : occupancy.symbol;
  });
}

}  // namespace

template <typename Real>
TransducerLattice<Real>::TransducerLattice(const losscheck_problem& problem, Arena& arena)
    : batch(problem, arena),
      layout(batch.frames + 1, batch.positions(), problem.topology == LOSSCHECK_REGULAR),
      handoff_stride(handoff_size(batch.frames + 1, batch.positions())),
      cut_skew(has_durations(problem) ? 0 : layout.skew),
      cut_count(batch.frames + cut_skew * batch.symbols),
      delay_penalty(to_two_float<Real>(problem.delay_penalty)),
      symbol_boost(static_cast<Real>(1 + problem.fastemit_lambda)),
      constrained(problem.topology == LOSSCHECK_CONSTRAINED),
      loss_only(problem.loss_only != 0) {
  const int64_t kept = loss_only ? 0 : batch.size;
  const int64_t cells = layout.cells_per_sequence();
  arcs = arena.take<Arcs<Real>>({batch.size, cells});
  alpha = arena.take<Extended<Real>>({has_durations(problem) ? batch.size : kept, cells});
  beta = arena.take<Extended<Real>>({kept, cells});
  flows = arena.take<ArcValues<Real>>({kept, cells});
  cuts = arena.take<FlowSum>({kept, cut_count});
  totals = arena.take<Extended<Real>>({batch.size});
  handoff = arena.take<Extended<Real>>({batch.size + kept, handoff_stride});
}

template <typename Real>
void TransducerLattice<Real>::clear_arcs(void* stream) const {
  launch_threads(transducer_clear<Real>, node_threads(), stream, *this);
}

template <typename Real>
void TransducerLattice<Real>::solve(const LossOutput<Real>& output, void* stream) const {
  if (constrained) launch_threads(transducer_constrain<Real>, node_threads(), stream, *this);
  launch(transducer_sweep<Real>, batch.size * (loss_only ? 1 : 2), sweep_threads(batch.positions()), stream, *this,
         output);
  if (!loss_only) launch_threads(transducer_flows<Real>, node_threads(), stream, *this);
}

template <typename Real>
void TransducerLattice<Real>::read_stage(losscheck_stage stage, Real* values, void* stream) const {
  const StageGrid grid(batch, stage, false);
  if (grid.cells > 0) check_pointer("values", values, sizeof(Real));
  launch_threads(transducer_stage<Real>, grid.cells, stream, *this, grid, stage, values);
}

template struct TransducerLattice<float>;
template struct TransducerLattice<double>;

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
