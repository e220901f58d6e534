// CTC (Graves et al. 2006) over the states e = blank, y_0, blank, ..., blank, with w(t, s) the weight of e_s:
//
//   alpha(t, s) = w(t, s) * (alpha(t-1, s) + alpha(t-1, s-1) + [e_s != e_(s-2)] alpha(t-1, s-2))
//   beta(t, s)  = the sum, over the states s' that follow s, of w(t+1, s') * beta(t+1, s')
//
// alpha includes its own frame and beta does not, so a state's occupancy is alpha * beta over the frame's sum.
#include "reference/sequence.h"

namespace losscheck::reference {
namespace {

using ScaledRow = Eigen::Array<Scaled, 1, Eigen::Dynamic>;

class CtcLattice {
 public:
  explicit CtcLattice(Sequence& sequence)
      : sequence_(sequence),
        logits_(sequence.problem["logits"]),
        states_(2 * sequence.symbols + 1),
        classes_(states_, sequence.options.blank),
        row_(sequence.sizes.classes, sequence.options.normalize),
        weights_(states_) {
    for (Index u = 0; u < sequence.symbols; ++u) classes_[2 * u + 1] = sequence.labels[u];
  }

  /// Returns the total weight of all paths, or nothing if an input is invalid.
  std::optional<Scaled> forward() {
    const Index frames = sequence_.frames;
    const bool keep = sequence_.wants_lattice();
    alpha_.resize(keep ? frames : 1, states_);
    ScaledRow before(states_);
    before[0] = Scaled(1);
    for (Index t = 0; t < frames; ++t) {
      if (!load_frame(t)) return std::nullopt;
      auto now = alpha_.row(keep ? t : 0);
      for (Index s = 0; s < states_; ++s) {
        Scaled incoming = s > 0 ? before[s] + before[s - 1] : before[s];
        if (skips_into(s)) incoming += before[s - 2];
        now[s] = incoming * weights_[s];
      }
      before = now;
    }
    return states_ > 1 ? before[states_ - 1] + before[states_ - 2] : before[0];
  }

  void backward() {
    const Index kept = sequence_.request.stages ? sequence_.frames : 0;
    Grid<Scaled> betas(kept, states_);
    Grid<Scaled> weights(kept, states_);
    Grid<double> occupancies(sequence_.request.occupancies ? sequence_.frames : 0, states_);
    std::optional<GradientWriter> writer;
    if (sequence_.request.gradient) writer.emplace(sequence_.answer, "grad");

    ScaledRow beta(states_);
    beta.tail(std::min<Index>(states_, 2)).setConstant(Scaled(1));
    for (Index t = sequence_.frames; t-- > 0;) {
      load_frame(t);
      const Grid<double> occupancy = frame_occupancy(t, beta);
      if (writer) write_gradient(*writer, t, occupancy);
      if (occupancies.size() > 0) occupancies.row(t) = occupancy;
      if (kept > 0) {
        betas.row(t) = beta;
        weights.row(t) = weights_;
      }
      step_back(beta);
    }

    const auto blanks = Eigen::seqN(0, sequence_.symbols + 1, 2);
    const auto labels = Eigen::seqN(1, sequence_.symbols, 2);
    const auto all = [](const auto& grid) { return Eigen::seqN(0, grid.rows()); };
    sequence_.store("blank_occupancy", occupancies(all(occupancies), blanks));
    sequence_.store("symbol_occupancy", occupancies(all(occupancies), labels));
    sequence_.store_logs("blank_score", weights(all(weights), blanks));
    sequence_.store_logs("symbol_score", weights(all(weights), labels));
    sequence_.store_logs("alpha", alpha_);
    sequence_.store_logs("beta", betas);
  }

 private:
  [[nodiscard]] bool skips_into(Index s) const { return s >= 2 && classes_[s] != classes_[s - 2]; }
  [[nodiscard]] Index row_start(Index t) const {
    return (sequence_.index * sequence_.sizes.frames + t) * sequence_.sizes.classes;
  }

  bool load_frame(Index t) {
    row_.load(logits_, row_start(t));
    if (!row_.is_valid()) return false;
    weights_[0] = row_.weight(classes_[0]);
    for (Index s = 1; s < states_; s += 2) {
      weights_[s] = row_.weight(classes_[s]);
      weights_[s + 1] = weights_[0];
    }
    return true;
  }

  void step_back(ScaledRow& beta) const {
    beta *= weights_;
    for (Index s = 0; s + 1 < states_; ++s) {
      beta[s] += beta[s + 1];
      if (s + 2 < states_ && skips_into(s + 2)) beta[s] += beta[s + 2];
    }
  }

  [[nodiscard]] Grid<double> frame_occupancy(Index t, const ScaledRow& beta) const {
    const ScaledRow through = alpha_.row(t) * beta;
    Scaled total;
    for (const Scaled part : through) total += part;
    return through.unaryExpr([&](Scaled part) { return part.share_of(total); });
  }

  void write_gradient(GradientWriter& writer, Index t, const Grid<double>& occupancy) {
    counts_.setZero(sequence_.sizes.classes);
    for (Index s = 0; s < states_; ++s) counts_[classes_[s]] += occupancy(s);
    writer.write(row_start(t), row_.probabilities(), counts_, 1, sequence_.grad_loss);
    if (sequence_.request.observer == nullptr) return;
    sequence_.observe_arcs(weights_, occupancy);
    sequence_.observe_row(1, row_.offset(), row_.probabilities());
  }

  Sequence& sequence_;
  const Tensor& logits_;
  Index states_;
  std::vector<Index> classes_;
  Softmax row_;
  ScaledRow weights_;
  Grid<Scaled> alpha_;
  Eigen::ArrayXd counts_;
};

}  // namespace

void solve_ctc(Sequence& sequence) {
  CtcLattice lattice(sequence);
  const std::optional<Scaled> total = lattice.forward();
  if (!total) return sequence.finish_invalid();
  if (sequence.finish_loss(*total) || (sequence.request.stages && sequence.frames > 0)) lattice.backward();
}

}  // namespace losscheck::reference
