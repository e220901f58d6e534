#pragma once

// The scores of a joiner's rows, for a deep sequence.
#include "kernels/lattices/deep_transducer.h"
#include "kernels/ops/joiner.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

template <typename Storage>
struct DeepJoinerScores {
  using Real = Working<Storage>;

  Joiner<Storage> joiner;
  Rows<Storage> logits;  ///< [B, T, width, V]

  /// All lanes must call it.
  __device__ WideArcs operator()(DeepNode node) const {
    const Batch& batch = joiner.lattice.batch;
    const bool pruned = node.has_arcs && batch.window_starts != nullptr;
    const int r = node.u - (pruned ? batch.window_starts[node.b * batch.frames + node.t] : 0);
    const bool in_window = node.has_arcs && r >= 0 && r < joiner.width;
    const int64_t row = in_window ? logits.offset(node.b, node.t, r) : no_row;
    const Normaliser<Real> normaliser =
        normalise_rows(joiner.plan.for_all_lanes(), logits, row, joiner.log_scores, joiner.hat ? batch.blank : -1);
    WideArcs scores;
    if (!in_window) return scores;

    const Real blank = logits.load(row, batch.blank);
    const Normaliser<Real> gate = joiner.hat ? gate_normaliser(blank) : normaliser;
    scores.blank = gate.wide_score(blank);
    if (node.u == batch.sequences[node.b].symbols) return scores;
    scores.symbol = normaliser.wide_score(logits.load(row, batch.label(node.b, node.u)));
    if (joiner.hat) scores.symbol = scores.symbol + gate.wide_score(0);
    return scores;
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
