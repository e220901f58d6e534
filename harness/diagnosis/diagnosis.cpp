#include "harness/diagnosis/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/diagnosis/hypotheses.h"
#include "reports/text.h"

namespace losscheck {
namespace {

/// What can be said if no hypothesis holds. An output that is absent is called neither right nor wrong.
PatternId which_outputs(const Survey& survey) {
  const Arrays& outputs = survey.evidence.outputs;
  const bool has_gradient = std::ranges::any_of(
      outputs, [&](const auto& entry) { return spec(survey.problem.op).find(entry.first)->role == Role::gradient; });
  if (survey.is_loss_wrong() && !survey.gradient.empty()) return PatternId::wrong_loss_and_gradient;
  if (survey.is_loss_wrong()) return has_gradient ? PatternId::wrong_loss_right_gradient : PatternId::wrong_loss;
  if (survey.gradient.empty()) return PatternId::wrong_occupancies;
  return outputs.contains(names::loss) ? PatternId::right_loss_wrong_gradient : PatternId::wrong_gradient;
}

hypotheses::Match best_match(const Evidence& evidence, const BadSequences& bad) {
  using namespace hypotheses;
  const OpSpec& op = spec(evidence.subject.problem.op);
  if (!op.is_loss())
    return match(op.outputs.front().role == Role::integer ? PatternId::wrong_ranges : PatternId::wrong_gather);

  // The most specific come first.
  constexpr std::array order{unwritten,       only_padding,  infeasible,    rounded_to_half, marginal,
                             softmax_term,    other_problem, past_boundary, neighbours,      edge_sequences,
                             constant_factor, not_finite,    rounded,       large_problems,  common_features};
  const Survey survey(evidence, bad);
  for (const auto hypothesis : order) {
    if (const Guess found = hypothesis(survey)) return *found;
  }
  return match(which_outputs(survey));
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
  if (bad.all.empty()) return diagnosis;
  diagnosis.sequence = bad.worst;
  const hypotheses::Match found = best_match(evidence, bad);
  diagnosis.pattern = found.pattern;
  diagnosis.evidence = found.evidence;
  locate(evidence, bad, diagnosis);
  return diagnosis;
}

}  // namespace losscheck
