// The token-and-duration transducer (Xu et al. 2023): a blank move and a symbol move for each duration.
#include "reference/transducer.h"

namespace losscheck::reference {
namespace {

class TdtRows {
 public:
  explicit TdtRows(Sequence& sequence)
      : sequence_(sequence), tokens_(sequence.sizes.classes), durations_(sequence.sizes.durations) {}

  /// Move 2 i is the blank with duration i, and move 2 i + 1 the symbol. Empty if an input is invalid.
  std::vector<Move> moves() {
    const Index frames = sequence_.frames;
    const Index symbols = sequence_.symbols;
    std::vector<Move> moves;
    for (Index i = 0; i < 2 * sequence_.sizes.durations; ++i) {
      moves.push_back({.frames = sequence_.problem[names::durations].integer(i / 2),
                       .symbols = i % 2,
                       .weights = Grid<Scaled>(frames, symbols + 1),
                       .occupancy = {}});
    }
    const Scaled discount = Scaled::exp(-sequence_.options.sigma);
    Grid<Scaled> blanks(frames, symbols + 1);
    Grid<Scaled> labels(frames, symbols + 1);
    for (Index t = 0; t < frames; ++t) {
      for (Index u = 0; u <= symbols; ++u) {
        if (!load(t, u)) return {};
        blanks(t, u) = tokens_.weight(sequence_.options.blank) * discount;
        if (u < symbols) labels(t, u) = tokens_.weight(sequence_.labels[u]) * discount;
        for (Index i = 0; i < sequence_.sizes.durations; ++i) {
          const Index lands = t + moves[2 * i].frames;
          const bool ends_path = lands == frames && u == symbols;
          if (lands > t && (lands < frames || ends_path))
            moves[2 * i].weights(t, u) = blanks(t, u) * durations_.weight(i);
          if (lands < frames) moves[2 * i + 1].weights(t, u) = labels(t, u) * durations_.weight(i);
        }
      }
    }
    store_scores(sequence_, blanks, labels);
    return moves;
  }

  void write_gradient(const std::vector<Move>& moves) {
    const Sizes& sizes = sequence_.sizes;
    GradientWriter writer(sequence_.answer, names::grad);
    Eigen::ArrayXd expected(sizes.classes + sizes.durations);
    Eigen::ArrayXd used;
    for (Index t = 0; t < sequence_.frames; ++t) {
      for (Index u = 0; u <= sequence_.symbols; ++u) {
        used.setZero(expected.size());
        for (Index i = 0; i < std::ssize(moves); ++i) {
          if (moves[i].occupancy(t, u) == 0) continue;
          used[i % 2 == 0 ? sequence_.options.blank : sequence_.labels[u]] += moves[i].occupancy(t, u);
          used[sizes.classes + i / 2] += moves[i].occupancy(t, u);
        }
        const double node = used.tail(sizes.durations).sum();
        if (node == 0) continue;
        load(t, u);
        expected << node * tokens_.probabilities(), node * durations_.probabilities();
        writer.write(row_start(t, u), expected, used, node, sequence_.grad_loss);
        for (const Softmax* part : {&tokens_, &durations_})
          sequence_.observe_row(node, part->offset(), part->probabilities());
      }
    }
  }

 private:
  [[nodiscard]] Index row_start(Index t, Index u) const {
    const Sizes& sizes = sequence_.sizes;
    return ((sequence_.index * sizes.frames + t) * (sizes.symbols + 1) + u) * (sizes.classes + sizes.durations);
  }

  bool load(Index t, Index u) {
    const Tensor& logits = sequence_.problem[names::logits];
    tokens_.load(logits, row_start(t, u));
    durations_.load(logits, row_start(t, u) + sequence_.sizes.classes);
    return tokens_.is_valid() && durations_.is_valid();
  }

  Sequence& sequence_;
  Softmax tokens_;
  Softmax durations_;
};

}  // namespace

void solve_tdt(Sequence& sequence) {
  TdtRows rows(sequence);
  std::vector<Move> moves = rows.moves();
  if (moves.empty()) return sequence.finish_invalid();
  if (solve_lattice(sequence, moves)) rows.write_gradient(moves);
}

}  // namespace losscheck::reference
