#include "harness/judging/subject.h"

#include <algorithm>
#include <cmath>

#include "cases/generate/recipe.h"

namespace losscheck {

Subject::Subject(Problem given, bool measure_rounding)
    : problem(std::move(given)),
      measure_rounding_(measure_rounding),
      conditioning_(problem, measure_rounding),
      answer_(reference::evaluate(problem, {.occupancies = true, .magnitudes = true, .observer = &conditioning_})) {}

const Budget& Subject::budget(const Tolerance& tolerance) {
  std::string key = to_string(tolerance);
  for (const auto& [output, dtype] : tolerance.saved_in_half) key += " " + output + " " + facts(dtype).name;
  if (!budgets_.contains(key)) budgets_[key] = derive_budget(problem, answer_, conditioning_, tolerance);
  return budgets_.at(key);
}

Subject& Subject::variant(const std::string& name, const std::function<Problem()>& make) {
  if (!variants_.contains(name)) variants_.emplace(name, std::make_unique<Subject>(make(), measure_rounding_));
  return *variants_.at(name);
}

const Arrays& Subject::stages() {
  if (stages_.empty()) stages_ = reference::evaluate(problem, {.gradient = false, .stages = true}).outputs;
  return stages_;
}

double Subject::cost() const { return problem_cost(problem.op, problem.sizes()); }

bool Subject::has_no_path(Index sequence) const {
  if (expected().at(names::loss).get(sequence) == HUGE_VAL) return true;
  const auto is_zero = [&](const char* name) {
    return std::ranges::all_of(slice_of(expected().at(name), sequence), [](double value) { return value == 0; });
  };
  return problem.options.zero_infinity && problem.frames(sequence) + problem.symbols(sequence) > 0 &&
         is_zero(names::blank_occupancy) && is_zero(names::symbol_occupancy);
}

bool Subject::is_ordinary() const {
  if (!expected().contains(names::loss)) return true;
  return std::ranges::all_of(expected().at(names::loss).values(), [](double loss) { return std::isfinite(loss); });
}

}  // namespace losscheck
