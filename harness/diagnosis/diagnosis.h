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
  int poison = 0;
  /// The candidate's outputs with its stages; empty if it has none to give.
  Arrays stages{};
  /// Says whether the candidate gets a small, ordinary problem of the same kind right. Null for a dump.
  std::function<bool()> passes_control{};
  /// Says whether a wrong sequence comes out right in a batch of its own. Null for a dump.
  std::function<bool(Index)> passes_alone{};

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
/// What the occupancies that the gradient implies say about where it went wrong: a stage, and a sentence.
[[nodiscard]] std::pair<std::string, std::string> read_gradient(const Evidence& evidence, Index sequence);
/// Why no path exists.
[[nodiscard]] std::string why_infeasible(const Problem& problem, Index sequence);

[[nodiscard]] Diagnosis diagnose(const Evidence& evidence);

}  // namespace losscheck
