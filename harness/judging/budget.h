#pragma once

#include "harness/judging/conditioning.h"

namespace losscheck {

struct Tolerance {
  enum class Kind { standard, strict, fixed };
  Kind kind = Kind::standard;
  double atol = 0;
  double rtol = 0;
  /// The outputs of a dump that were saved in a half precision which the problem does not have.
  std::map<std::string, Dtype> saved_in_half{};
  /// The candidate gets log-probabilities, which we have rounded to the problem's dtype.
  bool rounds_scores = false;
};
/// "standard", "strict" or "atol=1e-05,rtol=0.001", and back.
[[nodiscard]] std::string to_string(const Tolerance& tolerance);
[[nodiscard]] Tolerance parse_tolerance(const std::string& text);

/// Refuses what is negative or not finite.
[[nodiscard]] Tolerance fixed_tolerance(double atol, double rtol);

/// The error that each element of each output may have. docs/budgets.md derives it.
struct Budget {
  /// NaN marks an element that is not judged, and infinity one that need only be finite.
  Arrays allowed;
  /// For each sequence, the error that a log-space lattice value may have.
  std::vector<double> drift;
  /// The sequences whose masks are too deep for any gradient to be judged. Their losses still are.
  std::vector<Index> unresolved;
};

/// What a gradient's row is measured against: |grad_loss| * (1 + fastemit_lambda), times the occupancy summed into the
/// row where that exceeds 1. Rows are counted through the whole batch.
[[nodiscard]] double row_weight(const Problem& problem, const reference::Answer& answer, const std::string& gradient,
                                Index row);

[[nodiscard]] Budget derive_budget(const Problem& problem, const reference::Answer& answer,
                                   const Conditioning& conditioning, const Tolerance& tolerance);

}  // namespace losscheck
