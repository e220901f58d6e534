#include "harness/diagnosis/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/diagnosis/hypotheses.h"
#include "reports/text.h"

namespace losscheck {
namespace {

/// What can be said if no hypothesis holds. An output that is absent is called neither right nor wrong.
PatternId which_outputs(const Inspection& seen) {
  const bool is_gradient_wrong = !seen.wrong_gradients().empty();
  if (seen.is_loss_wrong() && is_gradient_wrong) return PatternId::wrong_loss_and_gradient;
  if (seen.is_loss_wrong() && seen.evidence.reduced_loss) return PatternId::wrong_reduced_loss;
  if (seen.is_loss_wrong()) return seen.has_gradient() ? PatternId::wrong_loss_right_gradient : PatternId::wrong_loss;
  if (!is_gradient_wrong) return PatternId::wrong_occupancies;
  return seen.has_loss() ? PatternId::right_loss_wrong_gradient : PatternId::wrong_gradient;
}

/// Empty unless all the wrong losses err one way.
const char* direction_of_loss(const Inspection& seen) {
  const auto losses = seen.wrong_losses();
  const auto low = std::ranges::count_if(losses, [](const auto& loss) { return loss.first < loss.second; });
  const auto high = std::ranges::count_if(losses, [](const auto& loss) { return loss.first > loss.second; });
  if (low > 0 && low == std::ssize(losses)) return "; the loss is too low";
  if (high > 0 && high == std::ssize(losses)) return "; the loss is too high";
  return "";
}

hypotheses::Match best_match(const Evidence& evidence, const BadSequences& bad) {
  using namespace hypotheses;
  const OpSpec& op = spec(evidence.subject.problem.op);
  if (!op.is_loss())
    return match(op.outputs.front().role == Role::integer ? PatternId::wrong_ranges : PatternId::wrong_gather);
  constexpr std::array order{
      // What needs no guess.
      only_padding, overflowed, nan_off_paths, rounded_outputs, marginal,
      // Mistakes that are named in full.
      other_reduction, option_off, option_half_applied, option_on, options_swapped, other_weights, gradient_terms,
      softmax_left_out, other_blank, other_lengths, zero_loss, zero_gradient, named_factor, other_softmax, other_ends,
      shifted_labels, rounded_inputs, probability, skipped_repeats, overwritten_repeats, other_centre,
      window_not_offset, misread_durations, other_shares, partial_softmax, other_moves, other_scores, best_path,
      mixed_up_sequences, misread_targets, misread_logits,
      // Mistakes with a number to be fitted.
      floored, capped, constant_factor, constant_offset, option_with_other_value, other_clamp, clipped,
      any_other_length,
      // Descriptions.
      exp_overflows, rounded_losses, negative, not_finite, cut_off, past_boundary, one_slice, rounded_stage};
  const Inspection seen(evidence, bad);
  for (const auto hypothesis : order) {
    if (const Guess found = hypothesis(seen)) return *found;
  }
  const bool reaches_padding =
      std::ranges::any_of(seen.wrong, [](const auto& entry) { return entry.second.in_padding > 0; });
  const std::string tried = seen.is_affordable() ? "none of the usual mistakes gives these values"
                                                 : "it is too large to try all the usual mistakes on";
  return match(which_outputs(seen),
               tried + direction_of_loss(seen) + (reaches_padding ? "; the padding is not 0 either" : ""));
}

}  // namespace

std::vector<double> Evidence::excess(const std::string& name, Index sequence) const {
  return errors_over_budget(subject, name, outputs.at(name), sequence, tolerance);
}

BadSequences find_bad_sequences(const Evidence& evidence) {
  BadSequences bad;
  double worst = 1;
  for (Index b = 0, batch = evidence.subject.problem.sizes().batch; b < batch; ++b) {
    double largest = 0;
    for (const auto& entry : evidence.subject.expected()) {
      if (!evidence.outputs.contains(entry.first)) continue;
      for (const double excess : evidence.excess(entry.first, b)) largest = std::max(largest, excess);
    }
    if (largest > 1) bad.all.push_back(b);
    if (largest <= worst) continue;
    worst = largest;
    bad.worst = b;
  }
  return bad;
}

std::string why_infeasible(const Problem& problem, Index sequence) {
  const Lattice& lattice = spec(problem.op).lattice;
  const Index frames = problem.frames(sequence);
  const Index needed = lattice.fewest_frames(problem, sequence);
  if (frames < needed) return fmt::format("the target needs {} and has {}", counted(needed, "frame"), frames);
  return lattice.other_obstacle(problem, sequence);
}

Diagnosis diagnose(const Evidence& evidence) {
  Diagnosis diagnosis;
  const BadSequences bad = find_bad_sequences(evidence);
  if (bad.all.empty() && !evidence.reduced_loss) return diagnosis;
  diagnosis.sequence = bad.worst;
  const hypotheses::Match found = best_match(evidence, bad);
  diagnosis.pattern = found.pattern;
  diagnosis.evidence = found.evidence;
  if (bad.all.empty()) return diagnosis;
  const Problem& problem = evidence.subject.problem;
  if (spec(problem.op).is_loss() && evidence.subject.has_no_path(bad.worst)) {
    const bool is_explained = sort_of(found.pattern.id) != PatternSort::outputs && !found.evidence.empty();
    diagnosis.evidence = fmt::format("{}sequence {} is infeasible: {}", is_explained ? found.evidence + "; " : "",
                                     bad.worst, why_infeasible(problem, bad.worst));
  }
  locate(evidence, bad, diagnosis);
  // A reduced loss belongs to no sequence, and comes before the gradient.
  if (evidence.reduced_loss && compare(evidence.subject, *evidence.reduced_loss, evidence.tolerance).count_over > 0) {
    diagnosis.stage = "loss";
    diagnosis.location = "";
  }
  return diagnosis;
}

}  // namespace losscheck
