#pragma once

#include <functional>
#include <memory>

#include "harness/judging/budget.h"

namespace losscheck {

/// A problem with its right answer. The reference is computed once, however many runs and candidates are judged.
class Subject {
 public:
  /// `measure_rounding` gathers what the standard budget needs, which takes about as long again as the reference.
  /// With `float32_math`, a float64 problem gets the budgets of a float32 one.
  Subject(Problem given, bool measure_rounding, bool float32_math = false);

  [[nodiscard]] const Budget& budget(const Tolerance& tolerance);
  /// A problem derived from this one, made on first use.
  [[nodiscard]] Subject& variant(const std::string& name, const std::function<Problem()>& make);
  /// A float64 problem with values that float32 holds, and float32's budgets. Its variants have those too.
  [[nodiscard]] Subject& in_float32_math();
  /// The type that its budgets take a candidate to compute in.
  [[nodiscard]] Dtype working() const { return conditioning_.working(); }
  /// The reference's outputs with its scores, alpha and beta.
  [[nodiscard]] const Arrays& stages();

  [[nodiscard]] const Arrays& expected() const { return answer_.outputs; }
  [[nodiscard]] double cost() const;
  [[nodiscard]] double row_weight(const std::string& gradient, Index row) const {
    return losscheck::row_weight(problem, answer_, gradient, row);
  }
  /// True if the sequence is infeasible, even where `zero_infinity` hides that.
  [[nodiscard]] bool has_no_path(Index sequence) const;
  /// The others, in order.
  [[nodiscard]] std::vector<Index> sequences_with_a_path() const;
  /// True if every loss is finite.
  [[nodiscard]] bool has_finite_losses() const;
  /// True for what a summary calls ordinary inputs: no edge, no option, and no extreme value or size.
  [[nodiscard]] bool is_ordinary() const;

  const Problem problem;

 private:
  bool measure_rounding_;
  bool float32_math_;
  Conditioning conditioning_;
  reference::Answer answer_;
  Arrays stages_;
  std::map<std::string, Budget> budgets_;
  std::map<std::string, std::unique_ptr<Subject>> variants_;
};

}  // namespace losscheck
