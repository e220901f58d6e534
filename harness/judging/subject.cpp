#include "harness/judging/subject.h"

#include <algorithm>
#include <cmath>

#include "cases/generate/recipe.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

/// No symbols, no frame to spare, or windows that move back.
bool has_edge(const Problem& problem, Index b) {
  const Index frames = problem.frames(b);
  if (problem.symbols(b) == 0 || frames <= problem.symbols(b)) return true;
  const auto fewest_frames = spec(problem.op).lattice.fewest_frames;
  if (fewest_frames != nullptr && frames <= fewest_frames(problem, b)) return true;
  for (Index t = 1; t < frames; ++t) {
    if (problem.window_start(b, t) < problem.window_start(b, t - 1)) return true;
  }
  return false;
}

}  // namespace

Subject::Subject(Problem given, bool measure_rounding, bool float32_math)
    : problem(std::move(given)),
      measure_rounding_(measure_rounding),
      float32_math_(float32_math),
      conditioning_(problem, measure_rounding, float32_math ? Dtype::float32 : working_dtype(problem.dtype())),
      answer_(reference::evaluate(problem, {.occupancies = true, .magnitudes = true, .observer = &conditioning_})) {}

const Budget& Subject::budget(const Tolerance& tolerance) {
  std::string key = to_string(tolerance) + (tolerance.rounds_scores ? " rounded" : "");
  for (const auto& [output, dtype] : tolerance.saved_in_half) key += " " + output + " " + facts(dtype).name;
  if (!budgets_.contains(key)) budgets_[key] = derive_budget(problem, answer_, conditioning_, tolerance);
  return budgets_.at(key);
}

Subject& Subject::variant(const std::string& name, const std::function<Problem()>& make) {
  if (!variants_.contains(name))
    variants_.emplace(name, std::make_unique<Subject>(make(), measure_rounding_, float32_math_));
  return *variants_.at(name);
}

Subject& Subject::in_float32_math() {
  if (working() == Dtype::float32) return *this;
  std::unique_ptr<Subject>& narrow = variants_["in float32"];
  if (!narrow) {
    const Problem rounded = with_dtype(with_dtype(problem, Dtype::float32), Dtype::float64);
    narrow = std::make_unique<Subject>(rounded, measure_rounding_, true);
  }
  return *narrow;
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

std::vector<Index> Subject::sequences_with_a_path() const {
  std::vector<Index> sequences;
  for (Index b = 0, batch = problem.sizes().batch; b < batch; ++b) {
    if (!expected().contains(names::loss) || !has_no_path(b)) sequences.push_back(b);
  }
  return sequences;
}

bool Subject::has_finite_losses() const {
  if (!expected().contains(names::loss)) return true;
  return std::ranges::all_of(expected().at(names::loss).values(), [](double loss) { return std::isfinite(loss); });
}

bool Subject::is_ordinary() const {
  constexpr Index longest_ordinary = 512;
  constexpr double largest_ordinary = 30;
  const OpSpec& op = spec(problem.op);
  const Sizes sizes = problem.sizes();
  const Index longest = std::max({sizes.batch, sizes.frames, sizes.symbols, sizes.classes, sizes.durations});
  const bool has_options = changed_options(problem.options).size() > op.required_options.size();
  if (has_options || longest > longest_ordinary || sizes.batch == 0 || facts(problem.dtype()).bytes == 2) return false;
  if (!has_finite_losses() || has_spare_padding(problem)) return false;
  if (std::ranges::any_of(problem.durations(), [](Index frames) { return frames > longest_ordinary; })) return false;
  for (Index b = 0; b < sizes.batch; ++b) {
    if (has_edge(problem, b) || std::abs(problem.grad_loss(b)) >= largest_ordinary) return false;
    for (const ArraySpec& array : op.inputs) {
      const auto is_moderate = [](double value) { return std::abs(value) < largest_ordinary; };
      if (array.role == Role::data && !std::ranges::all_of(slice_of(problem[array.name], b), is_moderate)) return false;
    }
  }
  return true;
}

}  // namespace losscheck
