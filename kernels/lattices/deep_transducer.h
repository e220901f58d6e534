#pragma once

// The lattice of a deep transducer sequence, in log space and one anti-diagonal at a time:
//
//   beta(node) = log of the sum, over the arcs out of it, of exp(score + beta(target)),   beta(T, U) = 0
//   flow(arc)  = occupancy(source) * exp(score + beta(target) - beta(source)),            occupancy(0, 0) = 1
//
// and a node's occupancy is the sum of the flows into it. Until the second pass reaches a node, its `arcs` hold its
// beta and its `flows` hold that sum.
#include "kernels/lattices/deep.h"
#include "kernels/lattices/transducer_lattice.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

struct WideArcs {
  Wide blank = log_zero();
  Wide symbol = log_zero();
};

/// A blank and a symbol arc out of a node, and the frames that they lead to. An absent arc scores -inf.
struct Move {
  WideArcs scores;
  int blank_frame;
  int symbol_frame;
};

/// A lane's node. Without `has_arcs` the lane only helps to read the others' rows.
struct DeepNode {
  int64_t b;
  int t;
  int u;
  bool has_arcs;
};

/// A `Graph` has:
///   row(node)               the node's scores, with its WideArcs as `tokens`. All lanes call it together
///   int moves()
///   Move move(node, row, i)
///   record(cell, i, flow)   takes the flow of both arcs of move i
template <typename Real, typename Graph>
class DeepTransducer {
  static_assert(sizeof(Arcs<Real>) >= sizeof(Wide) && sizeof(ArcValues<Real>) >= sizeof(FlowSum));

 public:
  __device__ DeepTransducer(const TransducerLattice<Real>& lattice, const Graph& graph, int64_t b)
      : lattice_(lattice), graph_(graph), sequence_(lattice.batch.sequences[b]), b_(b) {}

  /// All threads must call it.
  __device__ void solve(const DeepOutput<Real>& output) const {
    const int last = sequence_.frames + sequence_.symbols;
    for (int diagonal = last; diagonal >= 0; --diagonal) {
      for_each_node(diagonal, [&](DeepNode node, const auto& row) { sum_onward(node, row); });
    }
    const Wide log_total = beta(0, 0);
    __syncthreads();  // All have the total, which the second pass overwrites.

    if (!lattice_.loss_only) {
      if (thread_index() == 0 && is_resolved(sequence_, log_total)) inflow(0, 0) = static_cast<FlowSum>(inflow_unit);
      for (int diagonal = 0; diagonal < last; ++diagonal) {
        for_each_node(diagonal, [&](DeepNode node, const auto& row) { pass_on(node, row); });
      }
      for (int i = thread_index(); i < lattice_.cut_count; i += block_size()) {
        lattice_.cuts[b_ * lattice_.cut_count + i] = to_fixed(1.0);
      }
    }
    output.store(sequence_, b_, log_total);
  }

 private:
  /// An occupancy of 1, in the fixed point that a node's inflow is summed in.
  static constexpr double inflow_unit = 0x1p62;

  [[nodiscard]] __device__ Wide& beta(int t, int u) const {
    return *reinterpret_cast<Wide*>(&lattice_.arcs[lattice_.layout(b_, t, u)]);
  }
  [[nodiscard]] __device__ FlowSum& inflow(int t, int u) const {
    return *reinterpret_cast<FlowSum*>(&lattice_.flows[lattice_.layout(b_, t, u)]);
  }

  template <typename Visit>
  __device__ void for_each_node(int diagonal, Visit visit) const {
    const int highest = lesser(diagonal, sequence_.symbols);
    for (int first = greater(diagonal - sequence_.frames, 0); first <= highest; first += block_size()) {
      const int u = first + thread_index();
      const DeepNode node{
          .b = b_, .t = diagonal - u, .u = u, .has_arcs = u <= highest && diagonal - u < sequence_.frames};
      const auto row = graph_.row(node);
      if (u <= highest) visit(node, row);
    }
    __syncthreads();  // Publishes this anti-diagonal.
  }

  /// The log-weight of all ways to the end that start with each arc of `move`.
  [[nodiscard]] __device__ WideArcs onward(const Move& move, int u) const {
    WideArcs ways;
    if (!is_log_zero(move.scores.blank)) ways.blank = move.scores.blank + beta(move.blank_frame, u);
    if (!is_log_zero(move.scores.symbol)) ways.symbol = move.scores.symbol + beta(move.symbol_frame, u + 1);
    return ways;
  }

  /// The first pass at one node: stores its beta.
  template <typename Row>
  __device__ void sum_onward(DeepNode node, const Row& row) const {
    LogSum sum;
    if (node.has_arcs) {
      for (int i = 0; i < graph_.moves(); ++i) {
        const Move move = graph_.move(node, row, i);
        check_arc_score(sequence_, move.scores.blank);
        check_arc_score(sequence_, move.scores.symbol);
        const WideArcs ways = onward(move, node.u);
        sum.add(ways.blank);
        sum.add(ways.symbol);
      }
    } else if (node.u == sequence_.symbols) {
      sum.add({0, 0});
    }
    beta(node.t, node.u) = sum.value();
    if (!lattice_.loss_only) inflow(node.t, node.u) = 0;
  }

  __device__ void add_inflow(int t, int u, double flow) const {
    if (flow > 0) atomicAdd(&inflow(t, u), static_cast<FlowSum>(rint(flow * inflow_unit)));
  }

  /// The second pass at one node: shares its occupancy among its arcs, and stores their flows and weights.
  template <typename Row>
  __device__ void pass_on(DeepNode node, const Row& row) const {
    if (!node.has_arcs) return;
    const int64_t cell = lattice_.layout(b_, node.t, node.u);
    const double occupancy = static_cast<double>(inflow(node.t, node.u)) / inflow_unit;
    const Wide all_ways = beta(node.t, node.u);
    ArcValues<double> sum{0, 0};
    for (int i = 0; i < graph_.moves(); ++i) {
      const Move move = graph_.move(node, row, i);
      const WideArcs ways = onward(move, node.u);
      const ArcValues<double> flow{.blank = occupancy * share_of(ways.blank, all_ways),
                                   .symbol = occupancy * share_of(ways.symbol, all_ways)};
      add_inflow(move.blank_frame, node.u, flow.blank);
      add_inflow(move.symbol_frame, node.u + 1, flow.symbol);
      graph_.record(cell, i, flow.blank + flow.symbol);
      sum.blank += flow.blank;
      sum.symbol += flow.symbol;
    }
    lattice_.flows[cell] = {.blank = static_cast<Real>(sum.blank), .symbol = static_cast<Real>(sum.symbol)};
    lattice_.arcs[cell] = {.blank = weight_of<Real>(row.tokens.blank), .symbol = weight_of<Real>(row.tokens.symbol)};
  }

  const TransducerLattice<Real>& lattice_;
  const Graph& graph_;
  Sequence& sequence_;
  int64_t b_;
};

/// RNN-T in any topology. `scores(node)` gives a row's log-scores, and is called by all lanes together.
template <typename Scores>
struct RnntGraph {
  Scores scores;
  const Sequence* sequences;  ///< [B]
  losscheck_topology topology;
  double delay_penalty;

  struct Row {
    WideArcs tokens;
  };

  [[nodiscard]] __device__ Row row(DeepNode node) const {
    const Sequence& sequence = sequences[node.b];
    WideArcs tokens = scores(node);
    if (topology == LOSSCHECK_CONSTRAINED) {
      const DeepNode reached{
          .b = node.b, .t = node.t, .u = node.u + 1, .has_arcs = node.has_arcs && node.u < sequence.symbols};
      tokens.symbol = tokens.symbol + scores(reached).blank;
    }
    const double early = static_cast<double>(sequence.frames - 1) / 2 - node.t;
    tokens.symbol = tokens.symbol + Wide{delay_penalty, 0} * Wide{early, 0};
    return {tokens};
  }
  [[nodiscard]] __device__ int moves() const { return 1; }
  [[nodiscard]] __device__ Move move(DeepNode node, const Row& own, int /*i*/) const {
    return {.scores = own.tokens,
            .blank_frame = node.t + 1,
            .symbol_frame = topology == LOSSCHECK_REGULAR ? node.t : node.t + 1};
  }
  __device__ void record(int64_t /*cell*/, int /*i*/, double /*flow*/) const {}
};

template <typename Real, typename Graph>
__global__ void __launch_bounds__(most_deep_threads)
    deep_transducer(TransducerLattice<Real> lattice, Graph graph, DeepOutput<Real> output) {
  if (!lattice.batch.sequences[blockIdx.x].is_deep()) return;
  DeepTransducer<Real, Graph>(lattice, graph, blockIdx.x).solve(output);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
