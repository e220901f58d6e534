// Lattices that are wrong on purpose, in ways that no problem for the reference can express.
#include <algorithm>
#include <cmath>

#include "harness/diagnosis/hypotheses.h"
#include "harness/diagnosis/nearby.h"

namespace losscheck::hypotheses {
namespace {

void add_path(double& log_sum, double score) {
  if (score == -HUGE_VAL) return;
  log_sum = std::max(log_sum, score) + std::log1p(std::exp(-std::abs(log_sum - score)));
}

/// The moves between CTC's states, which are blanks and labels in turn.
struct StateMoves {
  const char* name;
  bool stays_in_label = true;
  bool skips_between_labels = true;
  bool skips_between_equal_labels = false;
  bool skips_between_blanks = false;
  bool starts_in_label = true;
};

double loss_under(const StateMoves& moves, const Problem& scores, Index b) {
  const std::vector<Index> labels = scores.labels(b);
  const std::vector<double> values = slice_of(scores[names::logits], b);
  const Index classes = scores[names::logits].shape().back();
  const Index states = 2 * std::ssize(labels) + 1;
  const auto class_of = [&](Index s) { return s % 2 == 0 ? scores.options.blank : labels[s / 2]; };
  const auto may_skip_to = [&](Index s) {
    if (s % 2 == 0) return moves.skips_between_blanks;
    return class_of(s) == class_of(s - 2) ? moves.skips_between_equal_labels : moves.skips_between_labels;
  };
  std::vector<double> alpha(states, -HUGE_VAL);
  for (Index t = 0; t < scores.frames(b); ++t) {
    for (Index s = states - 1; s >= 0; --s) {
      const bool is_a_start = t == 0 && (s == 0 || (s == 1 && moves.starts_in_label));
      double sum = is_a_start ? 0 : -HUGE_VAL;
      if (s % 2 == 0 || moves.stays_in_label) add_path(sum, alpha[s]);
      if (s >= 1) add_path(sum, alpha[s - 1]);
      if (s >= 2 && may_skip_to(s)) add_path(sum, alpha[s - 2]);
      alpha[s] = sum + values[t * classes + class_of(s)];
    }
  }
  double total = alpha.back();
  if (states > 1) add_path(total, alpha[states - 2]);
  return -total;
}

/// How a lattice with durations may end, beside a blank that lands on the last frame.
struct Endings {
  const char* name;
  bool blank_overshoots = false;
  bool symbol_ends = false;
};

double loss_under(const Endings& endings, const Problem& problem, Index b) {
  const std::vector<Index> labels = problem.labels(b);
  const std::vector<Index> durations = problem.durations();
  const Sizes sizes = problem.sizes();
  const Index frames = problem.frames(b);
  const Index last = std::ssize(labels);
  std::vector<double> values = slice_of(problem[names::logits], b);
  std::vector<std::vector<double>> alpha(frames + 1, std::vector<double>(last + 1, -HUGE_VAL));
  alpha[0][0] = 0;
  for (Index t = 0; t < frames; ++t) {
    for (Index u = 0; u <= last; ++u) {
      const Index row_size = sizes.classes + sizes.durations;
      const std::span<double> row = std::span(values).subspan((t * (sizes.symbols + 1) + u) * row_size, row_size);
      to_log_softmax(row.first(sizes.classes));
      to_log_softmax(row.subspan(sizes.classes));
      for (Index i = 0; i < sizes.durations; ++i) {
        const Index next = t + durations[i];
        const double before = alpha[t][u] + row[sizes.classes + i] - problem.options.sigma;
        const bool blank_fits = next > t && (next <= frames || endings.blank_overshoots);
        if (blank_fits) add_path(alpha[std::min(next, frames)][u], before + row[problem.options.blank]);
        const bool symbol_fits = next < frames || (next == frames && endings.symbol_ends);
        if (u < last && symbol_fits) add_path(alpha[next][u + 1], before + row[labels[u]]);
      }
    }
  }
  return -alpha[frames][last];
}

template <typename Rule>
Guess first_that_fits(const Inspection& seen, const Problem& problem, std::initializer_list<Rule> rules) {
  for (const Rule& rule : rules) {
    std::vector<double> losses;
    for (Index b = 0; b < std::ssize(seen.sampled); ++b) losses.push_back(loss_under(rule, problem, b));
    const bool tells = std::ranges::any_of(losses, [](double loss) { return std::isfinite(loss); });
    if (tells && seen.explains(names::loss, Tensor::of(Dtype::float64, {std::ssize(losses)}, losses)))
      return Match{{PatternId::as_if_other_moves, {rule.name}}};
  }
  return {};
}

}  // namespace

Guess other_moves(const Inspection& seen) {
  if (!seen.is_loss_wrong() || !seen.is_affordable()) return {};
  const OpSpec& op = spec(seen.problem.op);
  if (op.softmax_groups() == 2) {
    return first_that_fits<Endings>(
        seen, seen.sample,
        {{.name = "overshoot", .blank_overshoots = true}, {.name = "symbol_ends", .symbol_ends = true}});
  }
  const std::optional<Problem> scores = op.lattice.has_row_per_node ? std::nullopt : as_log_scores(seen.sample);
  if (!scores) return {};
  return first_that_fits<StateMoves>(
      seen, *scores,
      {{.name = "no_stay", .stays_in_label = false},
       {.name = "no_stay", .stays_in_label = false, .skips_between_equal_labels = true},
       {.name = "no_skip", .skips_between_labels = false},
       {.name = "no_skip", .skips_between_labels = false, .starts_in_label = false},
       {.name = "any_skip", .skips_between_blanks = true},
       {.name = "any_skip", .skips_between_equal_labels = true, .skips_between_blanks = true}});
}

}  // namespace losscheck::hypotheses
