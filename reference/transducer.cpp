#include "reference/transducer.h"

namespace losscheck::reference {
namespace {

Grid<Scaled> forward_variables(const std::vector<Move>& moves, Index frames, Index symbols) {
  Grid<Scaled> alpha(frames + 1, symbols + 1);
  alpha(0, 0) = Scaled(1);
  for (Index t = 0; t < frames; ++t) {
    for (Index u = 0; u <= symbols; ++u) {
      if (alpha(t, u).is_zero()) continue;
      for (const Move& move : moves) {
        if (!move.weights(t, u).is_zero()) alpha(t + move.frames, u + move.symbols) += alpha(t, u) * move.weights(t, u);
      }
    }
  }
  return alpha;
}

/// The weight of all ways from (t, u) to the end that start with `move`.
Scaled onward(const Move& move, const Grid<Scaled>& beta, Index t, Index u) {
  return move.weights(t, u).is_zero() ? Scaled() : move.weights(t, u) * beta(t + move.frames, u + move.symbols);
}

Grid<Scaled> backward_variables(const std::vector<Move>& moves, Index frames, Index symbols) {
  Grid<Scaled> beta(frames + 1, symbols + 1);
  beta(frames, symbols) = Scaled(1);
  for (Index t = frames - 1; t >= 0; --t) {
    for (Index u = symbols; u >= 0; --u) {
      for (const Move& move : moves) beta(t, u) += onward(move, beta, t, u);
    }
  }
  return beta;
}

/// occupancy = alpha * weight * beta / cuts[t], where cuts[t] sums that product over the arcs that cross the end of
/// frame t. `alpha` and `beta` are (T+1) x (U+1).
void fill_occupancies(std::vector<Move>& moves, const Grid<Scaled>& alpha, const Grid<Scaled>& beta) {
  const Index frames = alpha.rows() - 1;
  std::vector<Scaled> cuts(frames);
  for (const Move& move : moves) {
    if (move.frames == 0) continue;
    for (Index t = 0; t + move.frames <= frames; ++t) {
      Scaled leaving;
      for (Index u = 0; u < alpha.cols(); ++u) leaving += alpha(t, u) * onward(move, beta, t, u);
      for (Index crossed = t; crossed < t + move.frames; ++crossed) cuts[crossed] += leaving;
    }
  }
  for (Move& move : moves) {
    move.occupancy.resize(frames, alpha.cols());
    for (Index t = 0; t < frames; ++t) {
      for (Index u = 0; u < alpha.cols(); ++u) {
        // Rounding must not lift an arc that every path takes above 1.
        move.occupancy(t, u) = std::min((alpha(t, u) * onward(move, beta, t, u)).share_of(cuts[t]), 1.0);
      }
    }
  }
}

/// Adds d * ((T - 1) / 2 - t) to the score of each symbol arc out of frame t.
void add_delay_bonus(Grid<Scaled>& label, double delay_penalty) {
  for (Index t = 0; t < label.rows(); ++t) {
    const double early = static_cast<double>(label.rows() - 1) / 2 - static_cast<double>(t);
    const Scaled bonus = Scaled::exp(Score(delay_penalty) * early);
    for (Scaled& weight : label.row(t)) weight = weight * bonus;
  }
}

/// The total occupancy of the moves that emit `symbols` symbols.
Grid<double> total_occupancy(const std::vector<Move>& moves, Index symbols) {
  Grid<double> sum = Grid<double>::Zero(moves.front().weights.rows(), moves.front().weights.cols());
  for (const Move& move : moves) {
    if (move.symbols == symbols) sum += move.occupancy;
  }
  return sum.leftCols(sum.cols() - symbols);
}

}  // namespace

void store_scores(Sequence& sequence, const Grid<Scaled>& blank, const Grid<Scaled>& label) {
  if (!sequence.request.stages) return;
  sequence.store_logs(names::blank_score, blank);
  sequence.store_logs(names::symbol_score, label.leftCols(sequence.symbols));
}

bool solve_lattice(Sequence& sequence, std::vector<Move>& moves) {
  if (!sequence.problem.keeps(Law::not_negative)) {
    for (const Move& move : moves) {
      for (const Scaled weight : move.weights.reshaped()) sequence.check_weight(weight);
    }
  }
  const Grid<Scaled> alpha = forward_variables(moves, sequence.frames, sequence.symbols);
  const bool feasible = sequence.finish_loss(alpha(sequence.frames, sequence.symbols));
  if (!feasible && !sequence.request.stages) return false;

  const Grid<Scaled> beta = backward_variables(moves, sequence.frames, sequence.symbols);
  sequence.store_logs(names::alpha, alpha);
  sequence.store_logs(names::beta, beta);
  if (!feasible) return false;

  fill_occupancies(moves, alpha, beta);
  if (sequence.answer.outputs.contains(names::blank_occupancy)) {
    sequence.store(names::blank_occupancy, total_occupancy(moves, 0));
    sequence.store(names::symbol_occupancy, total_occupancy(moves, 1));
  }
  for (const Move& move : moves) sequence.observe_arcs(move.weights, move.occupancy);
  return sequence.request.gradient;
}

std::optional<Counts> solve_rnnt_lattice(Sequence& sequence, Grid<Scaled> blank, Grid<Scaled> label) {
  const Options& options = sequence.options;
  const Index symbols = sequence.symbols;
  const bool constrained = options.rnnt_type == Topology::constrained;
  if (constrained) label.leftCols(symbols) *= blank.rightCols(symbols);
  if (options.delay_penalty != 0) add_delay_bonus(label, options.delay_penalty);

  store_scores(sequence, blank, label);
  std::vector<Move> moves;
  moves.push_back({.frames = 1, .symbols = 0, .weights = std::move(blank), .occupancy = {}});
  moves.push_back({.frames = options.rnnt_type == Topology::regular ? 0 : 1,
                   .symbols = 1,
                   .weights = std::move(label),
                   .occupancy = {}});
  if (!solve_lattice(sequence, moves)) return std::nullopt;

  Counts counts{.blank = std::move(moves[0].occupancy), .label = (1 + options.fastemit_lambda) * moves[1].occupancy};
  if (constrained) counts.blank.rightCols(symbols) += counts.label.leftCols(symbols);
  return counts;
}

}  // namespace losscheck::reference
