#pragma once

#include "kernels/device/sweep.h"
#include "kernels/lattices/loss.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// The weights of the two arcs out of a node.
template <typename Real>
struct alignas(16) Arcs {
  Extended<Real> blank;
  Extended<Real> symbol;
};

/// A plain number for each of the two: flows, occupancies or counts.
template <typename Real>
struct alignas(2 * sizeof(Real)) ArcValues {
  Real blank;
  Real symbol;
};

/// From arc weights to occupancies, for the full, simple and pruned RNN-T in each topology.
/// Ops with durations keep their values here too, but fill them in by the recursion of jump_lattice.h.
template <typename Real>
struct TransducerLattice {
  Batch batch;
  LatticeLayout layout;     ///< Nodes (t, u) for t = 0 .. T. The last row has no arcs.
  Arcs<Real>* arcs;         ///< [B, cells], in `layout`. The caller fills these in, with a zero symbol arc at u = U_b.
  Extended<Real>* alpha;    ///< [B, cells]
  Extended<Real>* beta;     ///< [B, cells]
  ArcValues<Real>* flows;   ///< [B, cells]
  FlowSum* cuts;            ///< [B, cut_count]: the flow across each anti-diagonal or frame.
  Extended<Real>* totals;   ///< [B]: the weight of all paths.
  Extended<Real>* handoff;  ///< [2 B, handoff_stride]: one row for each block of the sweep.
  int64_t handoff_stride;
  int cut_skew;  ///< 1 if the cuts are anti-diagonals, and 0 if they are frames.
  int cut_count;
  TwoFloat<Real> delay_penalty;
  Real symbol_boost;  ///< 1 + fastemit_lambda
  bool constrained;
  bool loss_only;

  TransducerLattice(const losscheck_problem& problem, Arena& arena);
  /// Sets every arc to zero, for a caller that fills in only some.
  void clear_arcs(void* stream) const;
  void solve(const LossOutput<Real>& output, void* stream) const;
  void read_stage(losscheck_stage stage, Real* values, void* stream) const;

  /// What the delay penalty adds to the score of a symbol arc out of frame t: delay_penalty * ((T - 1) / 2 - t).
  [[nodiscard]] __device__ TwoFloat<Real> delay_bonus(int frames, int t) const {
    if (delay_penalty.high == 0) return {0, 0};
    return delay_penalty * exact_sum(static_cast<Real>(frames - 1 - t) / 2, static_cast<Real>(-t) / 2);
  }

  [[nodiscard]] __device__ FlowSum& cut(int64_t b, int t, int u) const {
    return cuts[b * cut_count + t + cut_skew * u];
  }

  __device__ void clear_cuts(int64_t b) const {
    if (loss_only) return;
    for (int i = thread_index(); i < cut_count; i += block_size()) cuts[b * cut_count + i] = 0;
  }

  /// This and `counts` need a sequence that has paths, and a node with t < T_b and u <= U_b.
  [[nodiscard]] __device__ ArcValues<Real> occupancy(int64_t b, int t, int u) const {
    const ArcValues<Real> flow = flows[layout(b, t, u)];
    return {.blank = occupancy_of(flow.blank, cut(b, t, u)), .symbol = occupancy_of(flow.symbol, cut(b, t, u))};
  }

  /// How often the row's blank and label are used, as the gradient counts them.
  [[nodiscard]] __device__ ArcValues<Real> counts(int64_t b, int t, int u) const {
    ArcValues<Real> used = occupancy(b, t, u);
    if (constrained && u > 0) used.blank = fma(symbol_boost, occupancy(b, t, u - 1).symbol, used.blank);
    return {.blank = used.blank, .symbol = symbol_boost * used.symbol};
  }

  /// For kernels with one thread to a stored cell, in which a warp is one row of a tile.
  struct Node {
    int64_t b;
    int t;
    int u;
    bool has_arcs;
  };
  [[nodiscard]] int64_t node_threads() const { return batch.size * layout.tiles * layout.rows * warp_size; }
  [[nodiscard]] __device__ Node own_node() const {
    const auto [tiles_before, row] = split(global_warp(), layout.rows);
    const auto [b, tile] = split(tiles_before, layout.tiles);
    const int t = row - layout.skew * lane_index();
    const int u = tile * warp_size + lane_index();
    return {.b = b,
            .t = t,
            .u = u,
            .has_arcs = b < batch.size && t >= 0 && t < batch.sequences[b].frames && u <= batch.sequences[b].symbols};
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
