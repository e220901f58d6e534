// The simple and smoothed losses of pruned RNN-T (Kuang et al. 2022). With l = lm_only_scale and a = am_only_scale:
//
//   lp(t, u) = (1 - a - l) logsoftmax(am[t] + lm[u]) + l logsoftmax(lm[u]) + a logsoftmax(am[t] + log q)
//
// where the unigram q is the mean of softmax(lm) over every row of the batch, padding included.
#include <algorithm>

#include "reference/additive_joiner.h"
#include "reference/transducer.h"

namespace losscheck::reference {
namespace {

/// The two sides of a gradient, expected - used, before `grad_loss`.
struct Terms {
  Grid<double> expected;     ///< [rows, V]
  Grid<double> used;         ///< [rows, V]
  Eigen::ArrayXd occupancy;  ///< [rows]

  Terms() = default;
  Terms(Index rows, Index classes)
      : expected(Grid<double>::Zero(rows, classes)), used(expected), occupancy(Eigen::ArrayXd::Zero(rows)) {}
};

/// What a sequence leaves to be finished once the whole batch is known.
struct Pending {
  Terms lm;
  Terms unigram;  ///< One row: this sequence's part of the gradient with respect to log q.
};

NormalisedRows unigram_of(const NormalisedRows& rows) {
  const Index count = rows.inputs.rows();
  const Index classes = rows.inputs.cols();
  NormalisedRows unigram(Tensor(Dtype::float64, {1, classes}), 0, 1);
  unigram.valid = rows.valid;
  unigram.log_sums = {0};
  if (!rows.valid) return unigram;
  for (Index v = 0; v < classes; ++v) {
    const Score log_q = log_sum_exp(count, [&](Index i) { return rows.log_score(i, v); }) - std::log(count);
    unigram.inputs(0, v) = log_q.high();
    unigram.low_bits[v] = log_q.low();
    unigram.probabilities(0, v) = std::exp(log_q.high());
  }
  return unigram;
}

void write_rows(Sequence& sequence, const std::string& name, const Terms& terms, double factor) {
  GradientWriter writer(sequence.answer, name);
  const Index padded_rows = sequence.answer.outputs.at(name).shape()[1];
  for (Index row = 0; row < terms.expected.rows(); ++row) {
    writer.write((sequence.index * padded_rows + row) * sequence.sizes.classes, terms.expected.row(row),
                 terms.used.row(row), terms.occupancy[row], factor);
  }
}

class SimpleSequence {
 public:
  SimpleSequence(Sequence& sequence, const NormalisedRows& am, const NormalisedRows& lm, const NormalisedRows& unigram)
      : sequence_(sequence),
        lm_(lm),
        lm_scale_(sequence.options.lm_only_scale),
        am_scale_(sequence.options.am_only_scale),
        joint_scale_(std::max(1 - (am_scale_ + lm_scale_), 0.0)),
        joint_(am, lm) {
    if (am_scale_ != 0) acoustic_.emplace(am, unigram);
    if (!joint_.is_resolved() || (acoustic_ && !acoustic_->is_resolved())) sequence.mark_unresolved();
  }

  std::optional<Pending> solve() {
    Grid<Scaled> blank(sequence_.frames, sequence_.symbols + 1);
    Grid<Scaled> label(sequence_.frames, sequence_.symbols + 1);
    for (Index t = 0; t < sequence_.frames; ++t) {
      for (Index u = 0; u <= sequence_.symbols; ++u) {
        blank(t, u) = weight(t, u, sequence_.options.blank);
        if (u < sequence_.symbols) label(t, u) = weight(t, u, sequence_.labels[u]);
      }
    }
    const std::optional<Counts> counts = solve_rnnt_lattice(sequence_, std::move(blank), std::move(label));
    if (!counts) return std::nullopt;
    if (sequence_.request.observer != nullptr) observe(counts->blank + counts->label);
    return differentiate(*counts);
  }

 private:
  /// A term whose scale is 0 is left out, so that a mask in it does not give 0 * -inf.
  [[nodiscard]] Scaled weight(Index t, Index u, Index v) const {
    Score score;
    if (joint_scale_ != 0) score = (Score(1) - am_scale_ - lm_scale_) * joint_.log_score(t, u, v);
    if (lm_scale_ != 0) score = score + lm_scale_ * lm_.log_score(u, v);
    if (acoustic_) score = score + am_scale_ * acoustic_->log_score(t, 0, v);
    return Scaled::exp(score);
  }

  void observe(const Grid<double>& nodes) const {
    for (Index t = 0; t < nodes.rows(); ++t) {
      for (Index u = 0; u < nodes.cols(); ++u) {
        if (nodes(t, u) < Observer::least_row) continue;
        sequence_.observe_row(nodes(t, u), joint_.offset(t, u), joint_.probabilities(t, u));
      }
      if (!acoustic_) continue;
      sequence_.observe_row(am_scale_ * nodes.row(t).sum(), acoustic_->offset(t, 0), acoustic_->probabilities(t, 0));
    }
  }

  Pending differentiate(const Counts& counts) {
    const Index classes = sequence_.sizes.classes;
    const Grid<double> nodes = counts.blank + counts.label;
    Terms am(sequence_.frames, classes);
    Pending pending{.lm = Terms(sequence_.symbols + 1, classes), .unigram = Terms(1, classes)};
    Terms& lm = pending.lm;
    am.occupancy = nodes.rowwise().sum();
    lm.occupancy = nodes.colwise().sum();

    am.used.col(sequence_.options.blank) = counts.blank.rowwise().sum();
    lm.used.col(sequence_.options.blank) = counts.blank.colwise().sum();
    for (Index u = 0; u < sequence_.symbols; ++u) {
      am.used.col(sequence_.labels[u]) += counts.label.col(u);
      lm.used(u, sequence_.labels[u]) = counts.label.col(u).sum();
    }
    pending.unigram.used = am_scale_ * lm.used.colwise().sum();
    am.used *= 1 - lm_scale_;
    lm.used *= 1 - am_scale_;

    joint_.accumulate(joint_scale_ * nodes, am.expected, lm.expected);
    lm.expected += lm_scale_ * (lm_.probabilities.colwise() * lm.occupancy);
    if (acoustic_) acoustic_->accumulate(am_scale_ * am.occupancy, am.expected, pending.unigram.expected);
    write_rows(sequence_, names::grad_am, am, sequence_.grad_loss);
    return pending;
  }

  Sequence& sequence_;
  const NormalisedRows& lm_;
  double lm_scale_;
  double am_scale_;
  double joint_scale_;
  AdditiveJoiner joint_;
  std::optional<AdditiveJoiner> acoustic_;
};

/// The gradient with respect to log q, and the sizes of its terms, over the whole batch.
struct UnigramGradient {
  Eigen::ArrayXd value;  ///< [V]
  Eigen::ArrayXd size;   ///< [V]
};

UnigramGradient sum_unigram_terms(const Problem& problem, const std::vector<std::optional<Pending>>& pending) {
  const Index classes = problem.sizes().classes;
  UnigramGradient sum{.value = Eigen::ArrayXd::Zero(classes), .size = Eigen::ArrayXd::Zero(classes)};
  for (Index b = 0; b < std::ssize(pending); ++b) {
    if (!pending[b]) continue;
    const Terms& terms = pending[b]->unigram;
    sum.value += problem.grad_loss(b) * (terms.expected - terms.used).transpose();
    sum.size += std::abs(problem.grad_loss(b)) * (terms.expected + terms.used).transpose();
  }
  return sum;
}

/// Adds the path through q to every row of `grad_lm`.
void add_unigram_gradient(const UnigramGradient& gradient, const NormalisedRows& rows, const NormalisedRows& unigram,
                          Answer& answer) {
  const Index count = rows.inputs.rows();
  const Index classes = rows.inputs.cols();
  Eigen::ArrayXd stored(classes);
  const auto add = [&](Tensor& tensor, Index row, const Eigen::ArrayXd& term) {
    tensor.read(row * classes, as_span(stored));
    stored += term;
    tensor.write(row * classes, as_span(stored));
  };
  for (Index row = 0; row < count; ++row) {
    // The row's share of q, class by class. A class that every row masks gives -inf - -inf.
    const Eigen::ArrayXd share = Eigen::ArrayXd::NullaryExpr(classes, [&](Index v) {
      const double gap = (rows.log_score(row, v) - unigram.log_score(0, v)).high();
      return std::isnan(gap) ? 0 : std::exp(gap) / static_cast<double>(count);
    });
    const Eigen::ArrayXd own = rows.probabilities.row(row);
    add(answer.outputs.at(names::grad_lm), row, share * gradient.value - own * (share * gradient.value).sum());
    if (answer.magnitudes.empty()) continue;
    const double size = (share * gradient.size).sum();
    add(answer.magnitudes.at(names::grad_lm), row, share * gradient.size + own * size);
    answer.row_weights.at(names::grad_lm).set(row, answer.row_weights.at(names::grad_lm).get(row) + size / 2);
  }
}

}  // namespace

void solve_simple(const Problem& problem, const Request& request, Answer& answer) {
  const Sizes sizes = problem.sizes();
  const Index positions = sizes.symbols + 1;
  const bool smoothed = problem.options.am_only_scale != 0 && sizes.batch > 0;
  const NormalisedRows all_lm(problem[names::lm], 0, smoothed ? sizes.batch * positions : 0);
  const NormalisedRows unigram = smoothed ? unigram_of(all_lm) : NormalisedRows();

  // The unigram's part is added last and may cancel the rest, so only their sum is rounded.
  const bool adds_unigram = smoothed && unigram.valid && request.gradient;
  if (adds_unigram) answer.outputs.at(names::grad_lm) = Tensor(Dtype::float64, problem[names::lm].shape());

  std::vector<std::optional<Pending>> pending(sizes.batch);
  for_each_sequence(problem, [&](Index b) {
    Sequence sequence(problem, request, answer, b);
    const NormalisedRows am(problem[names::am], b * sizes.frames, sequence.frames);
    const NormalisedRows lm(problem[names::lm], b * positions, sequence.symbols + 1);
    if (sequence.frames > 0 && !(am.valid && lm.valid && unigram.valid)) return sequence.finish_invalid();
    pending[b] = SimpleSequence(sequence, am, lm, unigram).solve();
    if (!pending[b]) return;
    write_rows(sequence, names::grad_lm, pending[b]->lm, sequence.grad_loss);
    pending[b]->lm = {};  // Frees its memory: only the unigram's terms are needed later.
  });
  if (!adds_unigram) return;
  add_unigram_gradient(sum_unigram_terms(problem, pending), all_lm, unigram, answer);
  // Through the unigram, every row of `lm` has a part in an unresolved sequence's gradient.
  Tensor& grad_lm = answer.outputs.at(names::grad_lm);
  if (std::ranges::count(answer.unresolved, 1) > 0) grad_lm.fill(0, grad_lm.size(), std::nan(""));
  grad_lm = grad_lm.as(request.gradient_dtype);
}

}  // namespace losscheck::reference
