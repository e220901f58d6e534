// CTC (Graves et al. 2006) over the states e = blank, y_0, blank, ..., blank, with w(t, s) the weight of e_s:
//
//   alpha(t, s) = w(t, s) * (alpha(t-1, s) + alpha(t-1, s-1) + [e_s != e_(s-2)] alpha(t-1, s-2))
//   beta(t, s)  = the sum, over the states s' that follow s, of w(t+1, s') * beta(t+1, s')
//
// alpha includes its own frame and beta does not, so a state's occupancy is alpha * beta over the frame's sum.
#include <algorithm>

#include "reference/sequence.h"

namespace losscheck::reference {
namespace {

/// State s is at place s + margin of a row. The margins hold zeros, so that no loop needs a test for the ends.
constexpr Index margin = 2;

/// One frame of alpha: `now` from `before`. Here and below, each row is [end + margin].
/// `skips[i]` is 1 where a path may come from two places down.
LOSSCHECK_VECTOR_LOOP void step_forward(ScaledRow before, ScaledRow weights, const double* skips, ScaledRow now,
                                        Index end) {
#pragma GCC ivdep
  for (Index i = margin; i < end; ++i)
    now.set(i, Scaled::sum(before[i], before[i - 1], before[i - 2].kept_if(skips[i] != 0)) * weights[i]);
}

LOSSCHECK_VECTOR_LOOP void multiply(ScaledRow one, ScaledRow other, ScaledRow product, Index end) {
#pragma GCC ivdep
  for (Index i = margin; i < end; ++i) product.set(i, one[i] * other[i]);
}

/// One frame of beta. `onward` is weight * beta in the frame after it.
LOSSCHECK_VECTOR_LOOP void step_back(ScaledRow onward, const double* skips, ScaledRow beta, Index end) {
#pragma GCC ivdep
  for (Index i = margin; i < end; ++i)
    beta.set(i, Scaled::sum(onward[i], onward[i + 1], onward[i + 2].kept_if(skips[i + 2] != 0)));
}

LOSSCHECK_VECTOR_LOOP void shares(ScaledRow parts, Scaled whole, double* __restrict result, Index end) {
  for (Index i = margin; i < end; ++i) result[i - margin] = parts[i].share_of(whole);
}

class CtcLattice {
 public:
  explicit CtcLattice(Sequence& sequence)
      : sequence_(sequence),
        logits_(sequence.problem[names::logits]),
        states_(2 * sequence.symbols + 1),
        end_(margin + states_),
        kept_(sequence.wants_lattice() ? sequence.frames + 1 : 2),
        memory_(Dtype::float64, {kept_ + 3, 2, end_ + margin}),
        skips_(Eigen::ArrayXd::Zero(end_ + margin)),
        classes_(sequence.labels),
        row_(sequence.sizes.classes, sequence.options.normalize),
        weights_(row_at(kept_)) {
    classes_.push_back(sequence.options.blank);
    std::ranges::sort(classes_);
    classes_.erase(std::unique(classes_.begin(), classes_.end()), classes_.end());
    for (Index s = 0; s < states_; ++s) {
      const Index label = s % 2 == 0 ? sequence.options.blank : sequence.labels[s / 2];
      slots_.push_back(std::ranges::lower_bound(classes_, label) - classes_.begin());
      skips_[margin + s] = s >= 2 && slots_[s] != slots_[s - 2] ? 1 : 0;
    }
    class_weights_.resize(kept_, std::ssize(classes_));
  }

  /// Returns the total weight of all paths, or nothing if an input is invalid.
  std::optional<Scaled> forward() {
    const auto alpha = [&](Index frames_done) { return row_at(frames_done % kept_); };
    alpha(0).clear();
    alpha(0).set(margin, Scaled(1));
    for (Index t = 0; t < sequence_.frames; ++t) {
      row_.load(logits_, row_start(t));
      if (!row_.is_valid()) return std::nullopt;
      normalisers_.push_back(row_.normaliser());
      for (Index slot = 0; slot < std::ssize(classes_); ++slot) {
        class_weights_(t % kept_, slot) = row_.weight(classes_[slot]);
        sequence_.check_weight(class_weights_(t % kept_, slot));
      }
      spread_weights(t % kept_);
      for (const Index i : {Index{0}, Index{1}}) alpha(t + 1).set(i, Scaled());
      step_forward(alpha(t), weights_, skips_.data(), alpha(t + 1), end_);
    }
    return alpha(sequence_.frames)[end_ - 1] + alpha(sequence_.frames)[end_ - 2];
  }

  /// Unless the sequence is `solvable`, this gives the stages alone.
  void backward(bool solvable) {
    const Index shown = sequence_.request.stages ? sequence_.frames : 0;
    std::array<Grid<Scaled>, 3> stages;
    for (Grid<Scaled>& stage : stages) stage.resize(shown, states_);
    Grid<double> occupancies(solvable && sequence_.request.occupancies ? sequence_.frames : 0, states_);
    Grid<double> occupancy(1, states_);
    std::optional<GradientWriter> writer;
    if (solvable && sequence_.request.gradient) writer.emplace(sequence_.answer, names::grad);
    counts_.setZero(sequence_.sizes.classes);

    const ScaledRow beta = row_at(kept_ + 1);
    const ScaledRow product = row_at(kept_ + 2);
    beta.clear();
    product.clear();
    for (Index i = std::max(end_ - 2, margin); i < end_; ++i) beta.set(i, Scaled(1));
    for (Index t = sequence_.frames - 1; t >= 0; --t) {
      spread_weights(t);
      multiply(row_at(t + 1), beta, product, end_);
      shares(product, product.sum(), occupancy.data(), end_);
      if (writer) write_gradient(*writer, t, occupancy);
      if (occupancies.size() > 0) occupancies.row(t) = occupancy;
      const std::array rows{weights_, row_at(t + 1), beta};
      if (shown > 0) {
        for (std::size_t i = 0; i < rows.size(); ++i) stages[i].row(t) = copy_of(rows[i]);
      }
      multiply(beta, weights_, product, end_);
      step_back(product, skips_.data(), beta, end_);
    }

    const auto every_other = [&](const auto& grid, Index first) {
      return grid(Eigen::seqN(0, grid.rows()), Eigen::seqN(first, sequence_.symbols + 1 - first, 2)).eval();
    };
    sequence_.store(names::blank_occupancy, every_other(occupancies, 0));
    sequence_.store(names::symbol_occupancy, every_other(occupancies, 1));
    sequence_.store_logs(names::blank_score, every_other(stages[0], 0));
    sequence_.store_logs(names::symbol_score, every_other(stages[0], 1));
    sequence_.store_logs(names::alpha, stages[1]);
    sequence_.store_logs(names::beta, stages[2]);
  }

 private:
  [[nodiscard]] ScaledRow row_at(Index row) {
    return {reinterpret_cast<double*>(memory_.data()) + row * 2 * (end_ + margin), end_ + margin};
  }
  [[nodiscard]] Index row_start(Index t) const {
    return (sequence_.index * sequence_.sizes.frames + t) * sequence_.sizes.classes;
  }

  [[nodiscard]] Grid<Scaled> copy_of(ScaledRow row) const {
    return Grid<Scaled>::NullaryExpr(1, states_, [&](Index /*row*/, Index s) { return row[margin + s]; });
  }

  void spread_weights(Index row) {
    const Scaled* by_slot = &class_weights_(row, 0);
    for (Index s = 0; s < states_; ++s) weights_.set(margin + s, by_slot[slots_[s]]);
  }

  void write_gradient(GradientWriter& writer, Index t, const Grid<double>& occupancy) {
    row_.reload(logits_, row_start(t), normalisers_[t]);
    for (const Index v : classes_) counts_[v] = 0;
    for (Index u = 0; u < sequence_.symbols; ++u) counts_[sequence_.labels[u]] += occupancy(2 * u + 1);
    counts_[sequence_.options.blank] =
        Eigen::Map<const Eigen::ArrayXd, 0, Eigen::InnerStride<2>>(occupancy.data(), sequence_.symbols + 1).sum();
    writer.write(row_start(t), row_.probabilities(), counts_, 1, sequence_.grad_loss);
    if (sequence_.request.observer == nullptr) return;
    sequence_.observe_arcs(copy_of(weights_), occupancy);
    sequence_.observe_row(1, row_.offset(), row_.probabilities());
  }

  Sequence& sequence_;
  const Tensor& logits_;
  Index states_;
  Index end_;
  Index kept_;                  ///< Rows of alpha: one before the first frame and one for each, or just two in turn.
  Tensor memory_;               ///< Those rows, then the weights, beta and a product.
  Eigen::ArrayXd skips_;        ///< [end_ + margin]
  std::vector<Index> classes_;  ///< The distinct ones that the states hold.
  std::vector<Index> slots_;    ///< Each state's place among them.
  Grid<Scaled> class_weights_;  ///< [kept_, distinct classes]
  std::vector<Softmax::Normaliser> normalisers_;  ///< [T]
  Softmax row_;
  ScaledRow weights_;
  Eigen::ArrayXd counts_;  ///< [V]: one frame's occupancy of each class.
};

}  // namespace

void solve_ctc(Sequence& sequence) {
  CtcLattice lattice(sequence);
  const std::optional<Scaled> total = lattice.forward();
  if (!total) return sequence.finish_invalid();
  const bool solvable = sequence.finish_loss(*total);
  if (solvable || (sequence.request.stages && sequence.frames > 0)) lattice.backward(solvable);
}

}  // namespace losscheck::reference
