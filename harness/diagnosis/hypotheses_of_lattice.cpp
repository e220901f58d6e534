#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "cases/transform.h"
#include "harness/diagnosis/edits.h"
#include "harness/diagnosis/hypotheses.h"
#include "harness/diagnosis/nearby.h"

namespace losscheck::hypotheses {
namespace {

std::optional<Problem> sampled_scores(const Inspection& seen) {
  return seen.is_affordable() ? as_log_scores(seen.sample) : std::nullopt;
}

double log_sum(std::span<const double> values) {
  const double largest = std::ranges::max(values);
  double sum = 0;
  for (const double value : values) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

/// The scores of an op whose labels share each row, if a label occurs twice.
std::optional<Problem> scores_with_repeats(const Inspection& seen) {
  const auto has_repeat = [&](Index b) {
    const std::vector<Index> labels = seen.problem.labels(b);
    return std::set(labels.begin(), labels.end()).size() < labels.size();
  };
  if (spec(seen.problem.op).lattice.has_row_per_node || std::ranges::none_of(seen.sampled, has_repeat))
    return std::nullopt;
  return sampled_scores(seen);
}

/// One softmax over both parts gives each arc a probability that is too low by the product of the parts' shares. A new
/// class, which no arc uses, takes the rest.
Problem with_one_softmax(const Problem& problem) {
  const Index classes = problem.sizes().classes;
  std::vector<Index> order = span_of(0, classes);
  order.push_back(-1);
  return with_rows(with_class_order(with_dtype(problem, Dtype::float64), order), [&](std::span<double> row) {
    const double of_classes = log_sum(row.first(classes));
    const double of_durations = log_sum(row.subspan(classes + 1));
    const double log_share = of_classes + of_durations - 2 * log_sum(std::array{of_classes, of_durations});
    row[classes] = of_classes - log_share + std::log1p(-std::exp(log_share));
  });
}

/// The blank's probability is its sigmoid, and the other classes have a softmax of their own, with no factor.
Problem with_unshared_hat(const Problem& problem) {
  const Index blank = problem.options.blank;
  Problem scores = with_rows(problem, [&](std::span<double> row) {
    const double logit = std::exchange(row[blank], -HUGE_VAL);
    to_log_softmax(row);
    row[blank] = -log_sum(std::array{0.0, -logit});
  });
  scores.options.hat = false;
  scores.options.normalize = false;
  return scores;
}

/// Each label takes the score that its class has in the next row of the frame.
Problem with_labels_from_next_row(Problem scores) {
  const Sizes sizes = scores.sizes();
  Tensor& logits = scores.inputs[names::logits] = scores[names::logits].clone();
  for (Index b = 0; b < sizes.batch; ++b) {
    const std::vector<Index> labels = scores.labels(b);
    for (Index t = 0; t < scores.frames(b); ++t) {
      for (Index u = 0; u < std::ssize(labels); ++u) {
        const Index at = ((b * sizes.frames + t) * (sizes.symbols + 1) + u) * sizes.classes + labels[u];
        logits.set(at, logits.get(at + sizes.classes));
      }
    }
  }
  return scores;
}

}  // namespace

// With every score times a huge number, the sum over the paths is that of the best one.
Guess best_path(const Inspection& seen) {
  constexpr double sharpness = 0x1p40;
  std::optional<Problem> scores = seen.is_loss_wrong() ? sampled_scores(seen) : std::nullopt;
  if (!scores) return {};
  scores->options.delay_penalty *= sharpness;
  const auto sharpen = [](std::span<double> row) {
    for (double& score : row) score *= sharpness;
  };
  const std::optional<Arrays> answer = answer_to(seen, with_rows(*scores, sharpen), false);
  if (!answer) return {};
  std::vector<double> losses = answer->at(names::loss).values();
  for (double& loss : losses) loss /= sharpness;
  return seen.explains(names::loss, Tensor::of(Dtype::float64, {std::ssize(losses)}, losses))
             ? match(PatternId::as_if_best_path)
             : Guess();
}

Guess skipped_repeats(const Inspection& seen) {
  const std::optional<Problem> scores = seen.is_loss_wrong() ? scores_with_repeats(seen) : std::nullopt;
  return scores && gives_wrong_loss(seen, with_a_class_for_each_label(*scores)) ? match(PatternId::as_if_skips_repeats)
                                                                                : Guess();
}

// Each occupancy but that of a label's first or last position is missing from the gradient.
Guess overwritten_repeats(const Inspection& seen) {
  if (seen.is_loss_wrong() || !seen.wrong.contains(names::grad) || !scores_with_repeats(seen)) return {};
  const Sizes sizes = seen.sample.sizes();
  const Tensor& occupancies = seen.expected.at(names::symbol_occupancy);
  for (const bool keeps_last : {true, false}) {
    Tensor predicted = seen.expected.at(names::grad).clone();
    for (Index b = 0; b < sizes.batch; ++b) {
      const std::vector<Index> labels = seen.sample.labels(b);
      for (auto label = labels.begin(); label != labels.end(); ++label) {
        const bool is_lost = keeps_last ? std::count(label + 1, labels.end(), *label) > 0
                                        : std::count(labels.begin(), label, *label) > 0;
        for (Index frame = b * sizes.frames; is_lost && frame < (b + 1) * sizes.frames; ++frame) {
          const double lost =
              seen.sample.grad_loss(b) * occupancies.get(frame * sizes.symbols + (label - labels.begin()));
          predicted.set(frame * sizes.classes + *label, predicted.get(frame * sizes.classes + *label) + lost);
        }
      }
    }
    if (seen.explains(names::grad, predicted)) return match(PatternId::repeats_overwritten);
  }
  return {};
}

Guess partial_softmax(const Inspection& seen) {
  if (!seen.is_loss_wrong() || !seen.problem.options.normalize || !sampled_scores(seen)) return {};
  const auto fits = [&](const std::function<double(std::span<double>)>& normaliser_of) {
    Problem scores = with_rows(seen.sample, [&](std::span<double> row) {
      const double normaliser = normaliser_of(row);
      for (double& value : row) value -= normaliser;
    });
    scores.options.normalize = false;
    return gives_wrong_loss(seen, scores);
  };
  // One block of a size that kernels use, or all the whole blocks.
  const Index classes = seen.sizes.classes;
  std::set<Index> counts{classes - 1};
  for (Index block = 2; block < classes; block *= 2) counts.insert({block, classes / block * block});
  for (const Index count : counts) {
    if (count > 0 && count < classes && fits([&](std::span<double> row) { return log_sum(row.first(count)); }))
      return Match{{PatternId::as_if_partial_softmax, {"first_classes"}},
                   fmt::format("it sums {} of {}", count, classes)};
  }
  // A masked load fills the rest of its block with 0, not with -inf.
  std::set<Index> padded_sizes;
  for (Index block = 4; block <= std::max<Index>(2 * classes, 128); block *= 2)
    padded_sizes.insert((classes + block - 1) / block * block);
  for (const Index padded : padded_sizes) {
    const double log_zeros = std::log(static_cast<double>(padded - classes));
    if (padded > classes && fits([&](std::span<double> row) { return log_sum(std::array{log_sum(row), log_zeros}); }))
      return match(PatternId::as_if_zeros_in_softmax, fmt::format("it sums {} in place of {}", padded, classes));
  }
  const auto without_blank = [&](std::span<double> row) {
    std::vector<double> others(row.begin(), row.end());
    others[seen.problem.options.blank] = -HUGE_VAL;
    return log_sum(others);
  };
  return fits(without_blank) ? Match{{PatternId::as_if_partial_softmax, {"other_classes"}}} : Guess();
}

Guess other_shares(const Inspection& seen) {
  if (!seen.is_loss_wrong() || !seen.is_affordable()) return {};
  if (seen.problem.options.hat && gives_wrong_loss(seen, with_unshared_hat(seen.sample)))
    return match(PatternId::as_if_hat_unshared);
  const bool has_two = spec(seen.problem.op).softmax_groups() == 2;
  return has_two && gives_wrong_loss(seen, with_one_softmax(seen.sample)) ? match(PatternId::as_if_one_softmax)
                                                                          : Guess();
}

Guess window_not_offset(const Inspection& seen) {
  std::optional<Problem> scores =
      seen.problem.has_windows() && seen.is_loss_wrong() ? sampled_scores(seen) : std::nullopt;
  if (!scores) return {};
  const Sizes sizes = scores->sizes();
  Tensor& logits = scores->inputs.at(names::logits);
  for (Index b = 0; b < sizes.batch; ++b) {
    const std::vector<Index> labels = scores->labels(b);
    for (Index t = 0; t < scores->frames(b); ++t) {
      const Index start = scores->window_start(b, t);
      for (Index r = 0; r < sizes.width && start + r < std::ssize(labels); ++r) {
        const Index row = ((b * sizes.frames + t) * sizes.width + r) * sizes.classes;
        logits.set(row + labels[start + r], logits.get(row + labels[r]));
      }
    }
  }
  return gives_wrong_loss(seen, *scores) ? match(PatternId::as_if_window_not_offset) : Guess();
}

// Every path has U symbol arcs, so another centre adds the same to each, and leaves the gradient as it is.
Guess other_centre(const Inspection& seen) {
  const double penalty = seen.problem.options.delay_penalty * (1 + seen.problem.options.fastemit_lambda);
  if (penalty == 0 || !seen.is_loss_wrong()) return {};
  const auto padded = static_cast<double>(seen.sizes.frames);
  const std::vector<std::pair<const char*, std::function<double(double)>>> centres{
      {"padded_middle", [&](double /*frames*/) { return (padded - 1) / 2; }},
      {"half_length", [](double frames) { return frames / 2; }},
      {"whole_middle", [](double frames) { return std::floor((frames - 1) / 2); }},
      {"first_frame", [](double /*frames*/) { return 0.0; }}};
  for (const auto& [name, centre_of] : centres) {
    Tensor losses = seen.expected.at(names::loss).clone();
    for (Index b = 0; b < losses.size(); ++b) {
      const auto frames = static_cast<double>(seen.sample.frames(b));
      const double shift = centre_of(frames) - (frames - 1) / 2;
      losses.set(b, losses.get(b) - penalty * shift * static_cast<double>(seen.sample.symbols(b)));
    }
    if (seen.explains(names::loss, losses)) return Match{{PatternId::as_if_other_centre, {name}}};
  }
  return {};
}

Guess other_scores(const Inspection& seen) {
  const std::optional<Problem> scores = seen.is_loss_wrong() ? sampled_scores(seen) : std::nullopt;
  if (!scores) return {};
  for (const int base : {2, 10}) {
    const auto rebased = [&](std::span<double> row) {
      for (double& score : row) score /= std::log(base);
    };
    if (gives_wrong_loss(seen, with_rows(*scores, rebased)))
      return Match{{PatternId::as_if_other_base, {std::to_string(base)}}};
  }
  const bool has_all_rows = spec(scores->op).lattice.has_row_per_node && !scores->has_windows();
  return has_all_rows && gives_wrong_loss(seen, with_labels_from_next_row(*scores)) ? match(PatternId::as_if_next_row)
                                                                                    : Guess();
}

}  // namespace losscheck::hypotheses
