#include "harness/specimens/textbook.h"

#include <algorithm>
#include <cmath>

#include "harness/specimens/textbook_scores.h"
#include "reference/reference.h"

namespace losscheck {
namespace {

/// One sequence's graph. Nodes are (t, column): a position, or one of CTC's states after t frames.
template <typename Real>
class Textbook {
  static constexpr Real log_zero = -std::numeric_limits<Real>::infinity();

  /// An arc adds one or two log-scores of `Scores`, named by index.
  struct Arc {
    Index frame;  ///< With `column`, the node that the arc leads to.
    Index column;
    bool is_symbol;
    Index use;
    Index second_use = -1;
    Real bonus = 0;
  };

 public:
  Textbook(const Problem& problem, Quirk quirk, TextbookScores<Real>& scores, Index b)
      : problem_(problem),
        options_(problem.options),
        sizes_(problem.sizes()),
        quirk_(quirk),
        scores_(scores),
        b_(b),
        frames_(problem.frames(b)),
        symbols_(problem.symbols(b)),
        labels_(problem.labels(b)),
        durations_(problem.durations()),
        is_ctc_(problem.op == Op::ctc),
        columns_(is_ctc_ ? 2 * symbols_ + 1 : symbols_ + 1),
        alpha_((frames_ + 1) * columns_, log_zero),
        beta_(alpha_) {}

  void solve(Arrays& outputs) {
    if (!scores_.load(b_)) return outputs.at(names::loss).set(b_, std::nan(""));
    const Real log_total = forward();
    backward();
    const auto boost = static_cast<Real>(1 + options_.fastemit_lambda);
    outputs.at(names::loss).set(b_, log_total == log_zero && options_.zero_infinity ? 0 : -boost * log_total);
    if (outputs.contains(names::alpha)) store_stages(outputs);
    if (log_total == log_zero) return;
    count(log_total, boost, outputs);
    scores_.write_gradient(outputs);
  }

 private:
  /// log(exp(a) + exp(b)) = larger + log(1 + exp(smaller - larger))
  [[nodiscard]] Real log_add(Real a, Real b) const {
    if (a < b) std::swap(a, b);
    if (b == log_zero) return a;
    constexpr Real coarse_gap = 5;
    if (quirk_ == Quirk::coarse_log_add && a - b > coarse_gap) return a;
    return a + std::log1p(std::exp(b - a));
  }
  [[nodiscard]] Real score(const Arc& arc) const {
    return scores_[arc.use] + (arc.second_use < 0 ? 0 : scores_[arc.second_use]) + arc.bonus;
  }
  [[nodiscard]] Index node(Index t, Index column) const { return t * columns_ + column; }

  template <typename Visitor>
  void for_each_arc(Index t, Index column, const Visitor& visit) const {
    if (is_ctc_) return for_each_ctc_arc(t, column, visit);
    if (problem_.op == Op::tdt) return for_each_tdt_arc(t, column, visit);
    if (problem_.op == Op::rnnt_multi_blank) return for_each_multi_blank_arc(t, column, visit);
    for_each_rnnt_arc(t, column, visit);
  }

  /// Where the score of node (t, u)'s label is kept, or -1 if it has none.
  [[nodiscard]] Index label_use(Index t, Index u) const { return u < symbols_ ? scores_.index(t, u, labels_[u]) : -1; }

  template <typename Visitor>
  void for_each_tdt_arc(Index t, Index u, const Visitor& visit) const {
    const Index blank = scores_.index(t, u, options_.blank);
    const auto discount = static_cast<Real>(-options_.sigma);
    for (Index i = 0; i < sizes_.durations; ++i) {
      const Index to = t + durations_[i];
      const Index duration = scores_.index(t, u, sizes_.classes + i);
      if (to > t && (to < frames_ || (to == frames_ && u == symbols_)))
        visit(
            Arc{.frame = to, .column = u, .is_symbol = false, .use = blank, .second_use = duration, .bonus = discount});
      if (u < symbols_ && to < frames_)
        visit(Arc{.frame = to,
                  .column = u + 1,
                  .is_symbol = true,
                  .use = label_use(t, u),
                  .second_use = duration,
                  .bonus = discount});
    }
  }

  template <typename Visitor>
  void for_each_multi_blank_arc(Index t, Index u, const Visitor& visit) const {
    const auto discount = static_cast<Real>(-options_.sigma);
    for (Index k = 0; k <= sizes_.durations; ++k) {
      const Index to = t + (k == 0 ? 1 : durations_[k - 1]);
      if (to > frames_) continue;
      const Index blank = scores_.index(t, u, options_.blank - k);
      visit(Arc{.frame = to, .column = u, .is_symbol = false, .use = blank, .bonus = discount});
    }
    if (u == symbols_) return;
    visit(Arc{.frame = t, .column = u + 1, .is_symbol = true, .use = label_use(t, u), .bonus = discount});
  }

  template <typename Visitor>
  void for_each_rnnt_arc(Index t, Index u, const Visitor& visit) const {
    const Index blank = scores_.index(t, u, options_.blank);
    if (blank < 0) return;
    const Index label = label_use(t, u);
    visit(Arc{.frame = t + 1, .column = u, .is_symbol = false, .use = blank});
    const bool constrained = options_.rnnt_type == Topology::constrained;
    const Index next_blank = constrained ? scores_.index(t, u + 1, options_.blank) : -1;
    if (u == symbols_ || (constrained && next_blank < 0)) return;
    const Index to = options_.rnnt_type == Topology::regular ? t : t + 1;
    visit(Arc{.frame = to,
              .column = u + 1,
              .is_symbol = true,
              .use = label,
              .second_use = next_blank,
              .bonus = delay_bonus(t)});
  }

  template <typename Visitor>
  void for_each_ctc_arc(Index t, Index state, const Visitor& visit) const {
    for (Index to = state; to <= std::min(state + 2, columns_ - 1); ++to) {
      const bool is_label = to % 2 == 1;
      if (to == state + 2) {
        // A path may skip only the blank between two different labels.
        if (!is_label) continue;
        const bool repeats = labels_[to / 2] == labels_[state / 2];
        if (repeats && quirk_ != Quirk::skips_repeats) continue;
      }
      const Index use = scores_.index(t, 0, is_label ? labels_[to / 2] : options_.blank);
      visit(Arc{.frame = t + 1, .column = to, .is_symbol = is_label, .use = use});
    }
  }

  [[nodiscard]] Real delay_bonus(Index t) const {
    const Index length = quirk_ == Quirk::delay_from_padding ? sizes_.frames : frames_;
    return static_cast<Real>(options_.delay_penalty * (static_cast<double>(length - 1) / 2 - static_cast<double>(t)));
  }

  /// alpha(target) = the log-sum, over the arcs into it, of alpha(source) + score. Returns the log of the total.
  Real forward() {
    alpha_[0] = 0;
    for (Index t = 0; t < frames_; ++t) {
      for (Index column = 0; column < columns_; ++column) {
        const Real here = alpha_[node(t, column)];
        if (here == log_zero) continue;
        for_each_arc(t, column, [&](const Arc& arc) {
          Real& there = alpha_[node(arc.frame, arc.column)];
          there = log_add(there, here + score(arc));
        });
      }
    }
    return is_ctc_ && symbols_ > 0 ? log_add(alpha_.back(), alpha_[alpha_.size() - 2]) : alpha_.back();
  }

  /// beta(source) = the log-sum, over the arcs out of it, of score + beta(target).
  void backward() {
    beta_.back() = 0;
    if (is_ctc_ && symbols_ > 0 && quirk_ != Quirk::beta_misses_end) beta_[beta_.size() - 2] = 0;
    for (Index t = frames_ - 1; t >= 0; --t) {
      for (Index column = columns_ - 1; column >= 0; --column) {
        Real& here = beta_[node(t, column)];
        for_each_arc(t, column,
                     [&](const Arc& arc) { here = log_add(here, score(arc) + beta_[node(arc.frame, arc.column)]); });
      }
    }
  }

  /// Adds each arc's occupancy, exp(alpha(source) + score + beta(target) - log_total), to the outputs and to the counts
  /// of its scores. A symbol arc counts `boost` times.
  void count(Real log_total, Real boost, Arrays& outputs) {
    const std::array occupancies{&outputs.at(names::blank_occupancy), &outputs.at(names::symbol_occupancy)};
    for (Index t = 0; t < frames_; ++t) {
      for (Index column = 0; column < columns_; ++column) {
        if (alpha_[node(t, column)] == log_zero) continue;
        for_each_arc(t, column, [&](const Arc& arc) {
          const Index u = is_ctc_ ? arc.column / 2 : column;
          const Real log_share = alpha_[node(t, column)] + score(arc) + beta_[node(arc.frame, arc.column)] - log_total;
          const Real occupancy = std::exp(std::min<Real>(log_share, 0));
          if (occupancy == 0 || (quirk_ == Quirk::counts_first_block && u >= 1024)) return;
          Tensor& stored = *occupancies[arc.is_symbol ? 1 : 0];
          const Index cell = (b_ * sizes_.frames + t) * stored.shape()[2] + u;
          const double earlier = stored.get(cell);
          stored.set(cell, earlier + occupancy);
          if (quirk_ == Quirk::counts_overwrite && is_ctc_ && arc.is_symbol)
            scores_.counts[arc.use] = static_cast<Real>(earlier);
          for (const Index use : {arc.use, arc.second_use}) {
            if (use >= 0) scores_.counts[use] += arc.is_symbol ? boost * occupancy : occupancy;
          }
        });
      }
    }
  }

  void store_stages(Arrays& outputs) const {
    const auto store = [&](const char* name, Index t, Index column, Real value) {
      Tensor& tensor = outputs.at(name);
      tensor.set((b_ * tensor.shape()[1] + t) * tensor.shape()[2] + column, value);
    };
    const Index first = is_ctc_ ? 1 : 0;
    for (Index t = first; t <= frames_; ++t) {
      for (Index column = 0; column < columns_; ++column) {
        store(names::alpha, t - first, column, alpha_[node(t, column)]);
        store(names::beta, t - first, column, beta_[node(t, column)]);
      }
    }
    for (Index t = 0; t < frames_; ++t) {
      const auto lookup = [&](Index u, Index v) {
        const Index use = scores_.index(t, is_ctc_ ? 0 : u, v);
        return use < 0 ? log_zero : scores_[use] - static_cast<Real>(options_.sigma);
      };
      for (Index u = 0; u <= symbols_; ++u) {
        store(names::blank_score, t, u, lookup(u, options_.blank));
        if (u == symbols_) break;
        const Real next_blank = options_.rnnt_type == Topology::constrained ? lookup(u + 1, options_.blank) : 0;
        store(names::symbol_score, t, u, lookup(u, labels_[u]) + next_blank + delay_bonus(t));
      }
    }
  }

  const Problem& problem_;
  const Options& options_;
  Sizes sizes_;
  Quirk quirk_;
  TextbookScores<Real>& scores_;
  Index b_;
  Index frames_;
  Index symbols_;
  std::vector<Index> labels_;
  std::vector<Index> durations_;
  bool is_ctc_;
  Index columns_;
  std::vector<Real> alpha_;  ///< [T + 1, columns]
  std::vector<Real> beta_;   ///< [T + 1, columns]
};

template <typename Real>
void solve_batch(const Problem& problem, Quirk quirk, Arrays& outputs) {
  TextbookScores<Real> scores(problem, quirk);
  for (Index b = 0; b < problem.sizes().batch; ++b) Textbook<Real>(problem, quirk, scores, b).solve(outputs);
  scores.finish(outputs);
}

}  // namespace

Arrays textbook(const Problem& problem, Quirk quirk, bool stages) {
  // The two pruning steps have no log space in them, and no second way to be written.
  if (!spec(problem.op).is_loss()) return reference::evaluate(problem).outputs;
  const Dtype working = working_dtype(problem.dtype());
  Arrays outputs;
  for (const ArraySpec& array : spec(problem.op).outputs) {
    if (stages || array.role != Role::stage) outputs[array.name] = Tensor(working, array.shape(problem.sizes()));
  }
  if (working == Dtype::float64) {
    solve_batch<double>(problem, quirk, outputs);
  } else {
    solve_batch<float>(problem, quirk, outputs);
  }
  return outputs;
}

}  // namespace losscheck
