// The multi-blank transducer (Xu et al. 2022): RNN-T with further blanks, each of which takes several frames.
#include "reference/transducer.h"

namespace losscheck::reference {
namespace {

/// The symbol's move comes first. Move 1 + k is that of class blank - k: the ordinary blank, and then the big ones.
class MultiBlankRows {
 public:
  explicit MultiBlankRows(Sequence& sequence) : sequence_(sequence), row_(sequence.sizes.classes) {}

  /// Empty if an input is invalid.
  std::vector<Move> moves() {
    const Grid<Scaled> no_arcs(sequence_.frames, sequence_.symbols + 1);
    std::vector<Move> moves;
    moves.push_back({.frames = 0, .symbols = 1, .weights = no_arcs, .occupancy = {}});
    moves.push_back({.frames = 1, .symbols = 0, .weights = no_arcs, .occupancy = {}});
    for (const Index duration : sequence_.problem.durations())
      moves.push_back({.frames = duration, .symbols = 0, .weights = no_arcs, .occupancy = {}});

    const Scaled discount = Scaled::exp(-sequence_.options.sigma);
    for (Index t = 0; t < sequence_.frames; ++t) {
      for (Index u = 0; u <= sequence_.symbols; ++u) {
        load(t, u);
        if (!row_.is_valid()) return {};
        for (Index i = 0; i < std::ssize(moves); ++i) {
          if (stays_inside(moves[i], t, u)) moves[i].weights(t, u) = row_.weight(class_of(i, u)) * discount;
        }
      }
    }
    store_scores(sequence_, moves[first_blank_move].weights, moves[symbol_move].weights);
    return moves;
  }

  void write_gradient(const std::vector<Move>& moves) {
    GradientWriter writer(sequence_.answer, names::grad);
    Eigen::ArrayXd expected;
    Eigen::ArrayXd used;
    for (Index t = 0; t < sequence_.frames; ++t) {
      for (Index u = 0; u <= sequence_.symbols; ++u) {
        used.setZero(sequence_.sizes.classes);
        for (Index i = 0; i < std::ssize(moves); ++i) {
          if (stays_inside(moves[i], t, u)) used[class_of(i, u)] = moves[i].occupancy(t, u);
        }
        const double node = used.sum();
        if (node == 0) continue;
        load(t, u);
        expected = node * row_.probabilities();
        writer.write(row_start(t, u), expected, used, node, sequence_.grad_loss);
        sequence_.observe_row(node, row_.offset(), row_.probabilities());
      }
    }
  }

 private:
  static constexpr Index symbol_move = 0;
  static constexpr Index first_blank_move = 1;

  [[nodiscard]] Index class_of(Index move, Index u) const {
    return move == symbol_move ? sequence_.labels[u] : sequence_.options.blank - (move - first_blank_move);
  }
  [[nodiscard]] bool stays_inside(const Move& move, Index t, Index u) const {
    return t + move.frames <= sequence_.frames && u + move.symbols <= sequence_.symbols;
  }
  [[nodiscard]] Index row_start(Index t, Index u) const {
    const Sizes& sizes = sequence_.sizes;
    return ((sequence_.index * sizes.frames + t) * (sizes.symbols + 1) + u) * sizes.classes;
  }
  void load(Index t, Index u) { row_.load(sequence_.problem[names::logits], row_start(t, u)); }

  Sequence& sequence_;
  Softmax row_;
};

}  // namespace

void solve_multi_blank(Sequence& sequence) {
  MultiBlankRows rows(sequence);
  std::vector<Move> moves = rows.moves();
  if (moves.empty()) return sequence.finish_invalid();
  if (solve_lattice(sequence, moves)) rows.write_gradient(moves);
}

}  // namespace losscheck::reference
