#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "cases/transform.h"
#include "harness/diagnosis/hypotheses.h"
#include "harness/diagnosis/nearby.h"

namespace losscheck::hypotheses {
namespace {

Problem with_integers(Problem problem, const std::string& name, const std::function<Index(Index)>& change) {
  Tensor& integers = problem.inputs[name] = problem[name].clone();
  for (Index i = 0; i < integers.size(); ++i) integers.set(i, static_cast<double>(change(integers.integer(i))));
  return problem;
}

void to_probabilities(std::span<double> row) {
  to_log_softmax(row);
  for (double& value : row) value = std::exp(value);
}

/// A mistake in the scores shows in the loss. What the backward pass then makes of it varies from one code to another.
bool gives_loss_or_gradient(const Inspection& seen, const Problem& nearby) {
  return seen.has_loss() ? gives_wrong_loss(seen, nearby) : gives_outputs(seen, nearby);
}

/// The softmax takes that axis whole, with its padding.
Problem with_softmax_over(Problem problem, std::size_t axis) {
  const Shape shape = problem[names::logits].shape();
  std::vector<std::size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order.back());
  problem.inputs[names::logits] = problem[names::logits].transposed(order);
  problem = with_rows(problem, to_log_softmax);
  problem.inputs[names::logits] = problem[names::logits].transposed(order);
  problem.options.normalize = false;
  return problem;
}

/// Calls `change` on the row of each sequence's first node, or of its last.
Problem with_end_rows(Problem scores, bool last, const std::function<void(std::span<double>)>& change) {
  Tensor& logits = scores.inputs[names::logits] = scores[names::logits].clone();
  const Shape strides = dense_strides(logits.shape());
  std::vector<double> row(logits.shape().back());
  for (Index b = 0; b < logits.shape()[0]; ++b) {
    if (scores.frames(b) == 0) continue;
    const Index t = last ? scores.frames(b) - 1 : 0;
    Index first = b * strides[0] + t * strides[1];
    if (spec(scores.op).lattice.has_row_per_node) {
      const Index r = (last ? scores.symbols(b) : 0) - scores.window_start(b, t);
      if (r < 0 || r >= logits.shape()[2]) continue;
      first += r * strides[2];
    }
    logits.read(first, row);
    change(row);
    logits.write(first, row);
  }
  return scores;
}

/// `added` puts the floor in as log(p + floor), and not as log(max(p, floor)).
Problem with_floor(const Problem& scores, double floor, bool added) {
  return with_rows(scores, [&](std::span<double> row) {
    for (double& score : row) score = added ? std::log(std::exp(score) + floor) : std::max(score, std::log(floor));
  });
}

/// Ascending: the powers of ten, and the smallest numbers and the epsilons of the usual formats.
std::vector<double> usual_floors() {
  constexpr int lowest_power = -45;
  constexpr int highest_power = -3;
  std::vector<double> floors{DBL_MIN, FLT_TRUE_MIN, FLT_MIN, DBL_EPSILON, FLT_EPSILON,
                             0x1p-24, 0x1p-14,      1e-300,  1e-100};
  for (int power = lowest_power; power <= highest_power; ++power) floors.push_back(std::pow(10.0, power));
  std::ranges::sort(floors);
  return floors;
}

}  // namespace

Guess other_blank(const Inspection& seen) {
  const Index blank = seen.problem.options.blank;
  const Index last = seen.sizes.classes - 1;
  for (const Index other : {Index{0}, last, blank - 1, blank + 1}) {
    Problem nearby = seen.sample;
    nearby.options.blank = other;
    if (other == blank || !gives_outputs_with_any_labels(seen, nearby)) continue;
    std::string detail = other < blank ? "class_before" : "class_after";
    if (other == last) detail = "last_class";
    if (other == 0) detail = "first_class";
    return Match{{PatternId::as_if_blank, {detail}},
                 fmt::format("the outputs are those for blank = {}, not {}", other, blank)};
  }
  return {};
}

Guess shifted_labels(const Inspection& seen) {
  for (const Index shift : {-1, 1}) {
    if (gives_outputs_with_any_labels(
            seen, with_integers(seen.sample, names::targets, [&](Index label) { return label + shift; })))
      return match(PatternId::as_if_labels_shifted, fmt::format("the outputs are those for each label {:+}", shift));
  }
  return {};
}

Guess other_lengths(const Inspection& seen) {
  const Sizes& sizes = seen.sizes;
  const Problem regrown = with_padded_sizes(seen.sample, sizes.frames, sizes.symbols);
  const Problem all_frames = with_integers(regrown, names::input_lengths, [&](Index) { return sizes.frames; });
  const auto with_all_labels = [&](const Problem& problem) {
    return with_integers(problem, names::target_lengths, [&](Index) { return sizes.symbols; });
  };
  if (gives_outputs(seen, all_frames)) return match(PatternId::as_if_no_padding);
  if (gives_outputs_with_any_labels(seen, with_all_labels(regrown))) return match(PatternId::as_if_padded_labels);
  if (gives_outputs_with_any_labels(seen, with_all_labels(all_frames)))
    return match(PatternId::as_if_no_padding, "and the padded labels");
  for (const auto& [name, axis] : {std::pair(names::input_lengths, "frames"), {names::target_lengths, "symbols"}}) {
    const Problem shorter =
        with_integers(seen.sample, name, [](Index length) { return std::max<Index>(length - 1, 0); });
    if (gives_outputs(seen, shorter)) return Match{{PatternId::as_if_one_fewer, {axis}}};
  }
  return {};
}

Guess softmax_left_out(const Inspection& seen) {
  if (!as_log_scores(seen.sample)) return {};
  Problem nearby = seen.sample;
  nearby.options.normalize = !nearby.options.normalize;
  if (!gives_loss_or_gradient(seen, nearby)) return {};
  return match(nearby.options.normalize ? PatternId::as_if_softmax : PatternId::as_if_no_softmax);
}

Guess other_softmax(const Inspection& seen) {
  if (!has_plain_rows(seen.sample) || !seen.problem.options.normalize || !seen.is_affordable()) return {};
  Problem probabilities = with_rows(seen.sample, to_probabilities);
  if (gives_loss_or_gradient(seen, probabilities)) return match(PatternId::as_if_softmax_twice);
  if (!as_log_scores(seen.sample)) return {};
  probabilities.options.normalize = false;
  if (gives_wrong_loss(seen, probabilities)) return match(PatternId::as_if_no_logarithm);
  if (!can_try_whole_batch(seen)) return {};
  constexpr std::array axes{"sequences", "frames", "positions"};
  for (std::size_t axis = 0; axis + 1 < seen.problem[names::logits].shape().size(); ++axis) {
    if (gives_wrong_loss(seen, select_sequences(with_softmax_over(seen.problem, axis), seen.sampled)))
      return Match{{PatternId::as_if_softmax_over, {axes[axis]}}};
  }
  return {};
}

Guess other_ends(const Inspection& seen) {
  const std::optional<Problem> scores = seen.is_affordable() ? as_log_scores(seen.sample) : std::nullopt;
  if (!scores) return {};
  const Index blank = scores->options.blank;
  if (spec(scores->op).lattice.has_row_per_node) {
    const Problem free_end = with_end_rows(*scores, true, [&](std::span<double> row) { row[blank] = 0; });
    return gives_wrong_loss(seen, free_end) ? match(PatternId::as_if_no_final_blank) : Guess();
  }
  for (const bool last : {true, false}) {
    for (const bool keeps_blank : {true, false}) {
      const auto mask = [&](std::span<double> row) {
        for (Index v = 0; v < std::ssize(row); ++v) {
          if ((v == blank) != keeps_blank) row[v] = -HUGE_VAL;
        }
      };
      if (gives_wrong_loss(seen, with_end_rows(*scores, last, mask)))
        return Match{{PatternId::as_if_one_end_state, {last ? "end" : "start", keeps_blank ? "blank" : "label"}}};
    }
  }
  return {};
}

// A higher floor gives a lower loss, so the floors are bisected.
Guess floored(const Inspection& seen) {
  if (!seen.is_loss_wrong() || !has_plain_rows(seen.sample) || !seen.is_affordable()) return {};
  // Where the op must take a softmax, that of log-probabilities with a small floor changes next to nothing.
  const Problem scores = as_log_scores(seen.sample).value_or(with_rows(seen.sample, to_log_softmax));
  const auto& reduced = seen.evidence.reduced_loss;
  const double given = reduced ? reduced->value.get(0) : seen.got.at(names::loss).get(0);
  const auto first_or_reduced = [&](const Tensor& loss) {
    const std::vector<double> losses = loss.values();
    return reduced ? std::inner_product(losses.begin(), losses.end(), reduced->weights.begin(), 0.0) : losses[0];
  };
  // There are so many floors that one of them would fit any small error.
  constexpr double least_share = 1e-3;
  if (!(given < (1 - least_share) * first_or_reduced(seen.expected.at(names::loss)))) return {};
  const std::vector<double> floors = usual_floors();
  for (const bool added : {false, true}) {
    const auto is_too_low = [&](double floor) {
      const std::optional<Arrays> answer = answer_to(seen, with_floor(scores, floor, added), false);
      return answer && first_or_reduced(answer->at(names::loss)) > given;
    };
    const Index above = std::ranges::partition_point(floors, is_too_low) - floors.begin();
    for (const Index i : {above, above - 1}) {
      if (i < 0 || i >= std::ssize(floors) || !gives_wrong_loss(seen, with_floor(scores, floors[i], added))) continue;
      return Match{{PatternId::floored_probabilities, {fmt::format("{:.3g}", floors[i])}}};
    }
  }
  return {};
}

}  // namespace losscheck::hypotheses
