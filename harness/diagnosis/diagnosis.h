#pragma once

#include <functional>

#include "harness/candidates/candidate.h"
#include "harness/judging/compare.h"

namespace losscheck {

/// A wrong answer, with the means to look into it.
struct Evidence {
  Subject& subject;
  const Tolerance& tolerance;
  const Arrays& outputs;
  /// The candidate's outputs with its stages; empty if it has none to give.
  Arrays stages{};
  /// A dump may have this in place of the output `loss`.
  std::optional<ReducedLoss> reduced_loss{};
  /// Hypotheses that need the reference keep to sequences of this cost.
  double largest_cost = HUGE_VAL;
  /// Says whether a slight change of the inputs gives quite other errors, as rounding does. Null for a dump.
  std::function<bool()> errors_are_noise{};

  /// Each element's error over its budget, for one sequence of one output.
  [[nodiscard]] std::vector<double> excess(const std::string& name, Index sequence) const;
};

/// The sequences with an element over budget, in order, and the worst of them.
struct BadSequences {
  std::vector<Index> all;
  Index worst = 0;
};
[[nodiscard]] BadSequences find_bad_sequences(const Evidence& evidence);

/// Fills in the first bad stage and cell, and the views of the worst sequence.
void locate(const Evidence& evidence, const BadSequences& bad, Diagnosis& diagnosis);
/// What a row of the gradient, or the occupancies that it implies, say about the fault. Empty if they say nothing.
[[nodiscard]] std::string read_gradient(const Evidence& evidence, Index sequence);
/// Why no path exists.
[[nodiscard]] std::string why_infeasible(const Problem& problem, Index sequence);

/// The pattern of a wrong answer, and where it starts. It finds no triggers.
[[nodiscard]] Diagnosis diagnose(const Evidence& evidence);

}  // namespace losscheck
