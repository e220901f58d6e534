#pragma once

// A transducer's lattice whose arcs may skip frames, solved one anti-diagonal at a time:
//
//   alpha(node) = the sum over the arcs into it of alpha(source) * weight,   alpha(0, 0) = 1
//   beta(node)  = the sum over the arcs out of it of weight * beta(target),  beta(T, U) = 1
//
// A *move* is a blank arc and a symbol arc that take the same number of frames; either may be absent. A `Lattice` has:
//   tokens                        the TransducerLattice that keeps alpha, beta, the flows and the cuts
//   moves(), duration(i)          how many moves leave a node, and the frames that move i takes
//   arriving(b, sequence, t, u)   alpha(t, u), from earlier anti-diagonals
//   onward(b, sequence, t, u, i)  weight * beta(target) for both arcs of move i, with t < T
//   record(cell, i, flow)         takes the flow of both arcs of move i
#include "kernels/lattices/transducer_lattice.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

constexpr int most_jump_threads = 512;

/// beta(t, u), from later anti-diagonals.
template <typename Real, typename Lattice>
__device__ Extended<Real> leaving(const Lattice& lattice, int64_t b, const Sequence& sequence, int t, int u) {
  if (t == sequence.frames) return u == sequence.symbols ? Extended<Real>::one() : Extended<Real>::zero();
  Extended<Real> sum = Extended<Real>::zero();
  for (int i = 0; i < lattice.moves(); ++i) {
    const Arcs<Real> ways = lattice.onward(b, sequence, t, u, i);
    sum = sum + (ways.blank + ways.symbol);
  }
  return sum;
}

/// Block b computes sequence b's alpha, and block B + b its beta.
template <typename Real, typename Lattice>
__global__ void __launch_bounds__(most_jump_threads) jump_sweep(Lattice lattice, LossOutput<Real> output) {
  const TransducerLattice<Real>& tokens = lattice.tokens;
  const bool backward = blockIdx.x >= tokens.batch.size;
  const int64_t b = blockIdx.x - (backward ? tokens.batch.size : 0);
  const Sequence sequence = tokens.batch.sequences[b];
  if (!backward) tokens.clear_cuts(b);
  auto* const swept = backward ? tokens.beta : tokens.alpha;
  const int last = sequence.frames + sequence.symbols;
  for (int step = 0; step <= last; ++step) {
    const int diagonal = backward ? last - step : step;
    const int lowest = greater(diagonal - sequence.frames, 0);
    const int highest = lesser(diagonal, sequence.symbols);
    for (int u = lowest + thread_index(); u <= highest; u += block_size()) {
      const int t = diagonal - u;
      swept[tokens.layout(b, t, u)] =
          normalised(backward ? leaving<Real>(lattice, b, sequence, t, u) : lattice.arriving(b, sequence, t, u));
    }
    __syncthreads();  // Publishes this anti-diagonal.
  }
  if (backward || thread_index() != 0) return;
  tokens.totals[b] = tokens.alpha[tokens.layout(b, sequence.frames, sequence.symbols)];
  output.store(tokens.batch.sequences[b], b, tokens.totals[b]);
}

/// A frame's cut is the arcs that span its end.
template <typename Real, typename Lattice>
__global__ void jump_flows(Lattice lattice) {
  const TransducerLattice<Real>& tokens = lattice.tokens;
  const auto [b, t, u, has_arcs] = tokens.own_node();
  if (!has_arcs || tokens.batch.sequences[b].has_paths == 0) return;
  const int64_t cell = tokens.layout(b, t, u);
  const Extended<Real> alpha = tokens.alpha[cell];
  ArcValues<Real> sum{0, 0};
  for (int i = 0; i < lattice.moves(); ++i) {
    const Arcs<Real> ways = lattice.onward(b, tokens.batch.sequences[b], t, u, i);
    const ArcValues<Real> flow{.blank = flow_of(alpha * ways.blank, tokens.totals[b]),
                               .symbol = flow_of(alpha * ways.symbol, tokens.totals[b])};
    sum.blank += flow.blank;
    sum.symbol += flow.symbol;
    lattice.record(cell, i, flow.blank + flow.symbol);
    const FlowSum crossing = to_fixed(flow.blank + flow.symbol);
    if (crossing == 0) continue;  // Arcs past the last frame have no flow, so this also keeps the cuts in bounds.
    for (int spanned = 0; spanned < lattice.duration(i); ++spanned) atomicAdd(&tokens.cut(b, t + spanned, u), crossing);
  }
  tokens.flows[cell] = sum;
}

/// Queues all from the arcs' weights to the loss and the flows.
template <typename Real, typename Lattice>
void solve_jumps(const Lattice& lattice, const LossOutput<Real>& output, void* stream) {
  const TransducerLattice<Real>& tokens = lattice.tokens;
  const int64_t blocks = tokens.batch.size * (tokens.loss_only ? 1 : 2);
  const int threads = lesser(tokens.layout.tiles * warp_size, most_jump_threads);
  launch(jump_sweep<Real, Lattice>, blocks, threads, stream, lattice, output);
  if (!tokens.loss_only) launch_threads(jump_flows<Real, Lattice>, tokens.node_threads(), stream, lattice);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
