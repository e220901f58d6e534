#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "cases/problem.h"

/// The right answer, in double precision. It shares no arithmetic with the kernels.
namespace losscheck::reference {

/// Sees the parts of a feasible sequence's lattice that carry mass, to derive error budgets from them.
/// Calls for one sequence come from one thread.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void arc(Index sequence, double score, double occupancy) = 0;
  /// One softmax. `offset` is the size of the numbers that its normaliser is formed from.
  virtual void row(Index sequence, double occupancy, double offset, std::span<const double> probabilities) = 0;

  /// Lighter arcs and rows are not shown.
  static constexpr double least_arc = 1e-9;
  static constexpr double least_row = 1e-6;
};

struct Request {
  bool gradient = true;
  bool occupancies = false;  ///< `rnnt_simple` gives them in any case.
  bool stages = false;       ///< Scores, alpha and beta, as logarithms.
  bool magnitudes = false;
  Dtype gradient_dtype = Dtype::float64;
  Observer* observer = nullptr;
  /// With `normalize` = 0: a negative loss becomes 0 if every row holds log-probabilities, to within rounding.
  bool log_probabilities = false;
  /// A larger loss counts as infeasible, for a caller that would round it to +inf.
  double largest_loss = HUGE_VAL;
};

struct Answer {
  Arrays outputs;
  /// For each gradient element, the sum of the sizes of the terms that cancel in it.
  Arrays magnitudes;
  /// For each gradient row, the occupancy summed into it, times |grad_loss|. Comes with `magnitudes`.
  Arrays row_weights;
  /// For each sequence, not 0 if its gradient is NaN because its masks are too deep. See resolution.h.
  std::vector<std::uint8_t> unresolved;
};

/// `problem` must have passed `validate`. Sequences run in parallel; the bits do not depend on the threads.
[[nodiscard]] Answer evaluate(const Problem& problem, const Request& request = {});

}  // namespace losscheck::reference
