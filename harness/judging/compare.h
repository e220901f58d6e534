#pragma once

#include <optional>
#include <set>

#include "harness/judging/subject.h"
#include "reports/finding.h"

namespace losscheck {

/// An element's error in units of its budget: above 1 is a divergence. An infinity matches only itself, NaN only NaN,
/// and a value past `largest` may overflow.
[[nodiscard]] double error_over_budget(double got, double expected, double allowed, double largest);

/// The three have one shape.
[[nodiscard]] OutputErrors compare(const Tensor& got, const Tensor& expected, const Tensor& allowed, double largest);

/// Peers disagree about a transducer with no frames and no symbols. This turns their +inf into our 0.
[[nodiscard]] Arrays tolerate_conventions(const Problem& problem, Arrays outputs);

/// Compares each output that both sides have.
[[nodiscard]] Errors compare(Subject& subject, const Arrays& outputs, const Tolerance& tolerance);
/// Each element's error over its budget, for one sequence of the output `name`.
[[nodiscard]] std::vector<double> errors_over_budget(Subject& subject, const std::string& name, const Tensor& output,
                                                     Index sequence, const Tolerance& tolerance);

/// A loss that was summed or averaged over its batch.
struct ReducedLoss {
  Tensor value;                 ///< It has no axes.
  std::vector<double> weights;  ///< Each sequence's, in that sum.
};
[[nodiscard]] double expected_sum(const Subject& subject, const ReducedLoss& loss);
/// Its budget is the same sum of the sequences' budgets, plus the rounding of the sum.
[[nodiscard]] OutputErrors compare(Subject& subject, const ReducedLoss& loss, const Tolerance& tolerance);

/// Accepts any ranges that come from starts which score within rounding of the best, if they leave a path wherever the
/// reference's do.
[[nodiscard]] OutputErrors compare_ranges(const Subject& subject, const Tensor& got, const Tensor& expected);

[[nodiscard]] bool diverges(const Errors& errors);

/// How the bits of two results differ.
struct Spread {
  Index count = 0;
  std::set<std::string> outputs;  ///< All that differ.
  std::string output;
  Index at = 0;  ///< The element that differs most.
  double one = 0;
  double other = 0;
  double ulps = 0;
};
/// Looks at the outputs that both have. All NaNs count as one value, and so do both zeros.
[[nodiscard]] Spread bit_spread(const Arrays& one, const Arrays& other);

}  // namespace losscheck
