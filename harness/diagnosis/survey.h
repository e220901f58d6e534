#pragma once

#include "harness/diagnosis/diagnosis.h"

namespace losscheck {

/// What the wrong elements of one output are like.
struct Wrong {
  Index count = 0;
  Index in_padding = 0;
  Index poisoned = 0;  ///< They still hold the bytes that their memory was filled with.
  Index nan = 0;
  Shape lowest;  ///< Along each axis, the lowest index of any.
};

/// A wrong answer, sorted out for the hypotheses to look at.
struct Survey {
  Survey(const Evidence& given, const BadSequences& sequences);

  /// True if every wrong element of every output is counted in `kind`.
  [[nodiscard]] bool all_wrong_are(Index Wrong::*kind) const;
  [[nodiscard]] bool is_loss_wrong() const { return wrong.contains(names::loss); }
  [[nodiscard]] double expected_loss(Index sequence) const;

  // These are about the worst sequence.
  [[nodiscard]] std::vector<double> got(const std::string& output) const;
  [[nodiscard]] std::vector<double> expected(const std::string& output) const;
  [[nodiscard]] std::vector<double> allowed(const std::string& output) const;
  /// True if the output is `predicted`, to within so many of its budgets.
  [[nodiscard]] bool fits(const std::string& output, const std::vector<double>& predicted, double budgets) const;

  const Evidence& evidence;
  const Problem& problem;
  const Sizes sizes;
  const BadSequences& bad;
  std::map<std::string, Wrong> wrong;  ///< The outputs with an element over budget.
  std::string gradient;                ///< The first gradient that is wrong in the worst sequence; empty if none is.
};

}  // namespace losscheck
