#pragma once

#include "reference/sequence.h"

namespace losscheck::reference {

/// One kind of arc: from (t, u) to (t + frames, u + symbols).
struct Move {
  Index frames;
  Index symbols;
  Grid<Scaled> weights;    ///< T x (U+1); 0 where there is no such arc.
  Grid<double> occupancy;  ///< T x (U+1), filled in by `solve_lattice`.
};

/// Stores the logarithms of both weights, T x (U+1) each, if the stages were asked for.
void store_scores(Sequence& sequence, const Grid<Scaled>& blank, const Grid<Scaled>& label);

/// Sums over the paths from (0, 0) to (T, U) (Graves 2012, with any set of moves):
///
///   alpha(node) = the sum over arcs into it of alpha(source) * weight,   alpha(0, 0) = 1
///   beta(node)  = the sum over arcs out of it of weight * beta(target),  beta(T, U) = 1
///
/// An arc's occupancy is alpha * weight * beta, over the sum for the arcs that cross the end of its frame.
/// Stores the loss, occupancies, alpha and beta. Returns true if the moves hold occupancies and a gradient is wanted.
bool solve_lattice(Sequence& sequence, std::vector<Move>& moves);

/// How often each row's blank and label are used, on average over the paths: T x (U+1) each.
struct Counts {
  Grid<double> blank;
  Grid<double> label;
};

/// The RNN-T graph on the weights of each row's blank and label, with the topology, delay penalty and FastEmit.
/// Both are T x (U+1). Returns nothing if there is no gradient to compute.
std::optional<Counts> solve_rnnt_lattice(Sequence& sequence, Grid<Scaled> blank, Grid<Scaled> label);

}  // namespace losscheck::reference
