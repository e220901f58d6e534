#pragma once

#include "harness/judging/conditioning.h"

namespace losscheck {

struct Tolerance {
  enum class Kind { standard, strict, fixed };
  Kind kind = Kind::standard;
  double atol = 0;
  double rtol = 0;
};
/// "standard", "strict" or "atol=1e-05,rtol=0.001", and back.
[[nodiscard]] std::string to_string(const Tolerance& tolerance);
[[nodiscard]] Tolerance parse_tolerance(const std::string& text);

/// The error that each element of each output may have. docs/budgets.md derives it.
struct Budget {
  /// NaN marks an element that is not judged, and infinity one that need only be finite.
  Arrays allowed;
  /// For each sequence, the error that a log-space lattice value may have.
  std::vector<double> drift;
  /// Why a result within this budget proves nothing; empty if it does.
  std::string inconclusive;
};

[[nodiscard]] Budget derive_budget(const Problem& problem, const reference::Answer& answer,
                                   const Conditioning& conditioning, const Tolerance& tolerance);

}  // namespace losscheck
