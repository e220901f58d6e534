#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cases/transform.h"
#include "harness/diagnosis/hypotheses.h"

namespace losscheck::hypotheses {
namespace {

/// Problems that a mistake could have solved in place of the real one.
std::vector<std::pair<Pattern, Problem>> nearby_problems(const Problem& problem) {
  std::vector<std::pair<Pattern, Problem>> nearby;
  const auto add = [&](Pattern pattern) -> Problem& { return nearby.emplace_back(std::move(pattern), problem).second; };
  const Options& options = problem.options;
  for (const auto& option : changed_options(options)) {
    const std::string& name = option.first;
    if (name != "normalize") add({PatternId::as_if_option_off, {name}}).options = without_option(options, name);
  }
  if (problem.inputs.contains(names::grad_loss)) add({PatternId::as_if_unweighted}).inputs.erase(names::grad_loss);
  if (std::ranges::count(spec(problem.op).options, "normalize") > 0 && !options.hat)
    add({options.normalize ? PatternId::as_if_no_softmax : PatternId::as_if_softmax}).options.normalize =
        !options.normalize;

  const Sizes sizes = problem.sizes();
  Problem& full = add({PatternId::as_if_no_padding});
  full = with_padded_sizes(problem, sizes.frames, sizes.symbols);
  full.inputs[names::input_lengths] =
      Tensor::of(Dtype::int32, {sizes.batch}, std::vector(sizes.batch, static_cast<double>(sizes.frames)));
  return nearby;
}

/// A row's probabilities: its softmax or, if it holds log-scores already, their exponentials.
std::vector<double> probabilities_of(std::span<const double> row, bool normalize) {
  const double largest = normalize ? std::ranges::max(row) : 0;
  std::vector<double> values(row.size());
  std::ranges::transform(row, values.begin(), [&](double score) { return std::exp(score - largest); });
  const double sum = normalize ? std::accumulate(values.begin(), values.end(), 0.0) : 1;
  for (double& value : values) value /= sum;
  return values;
}

/// The quantities of the worst sequence that `factor` equals, or is the inverse of.
std::vector<std::string> quantities_equal_to(double factor, const Survey& survey) {
  constexpr double relative_tolerance = 1e-4;
  const Problem& problem = survey.problem;
  const Index b = survey.bad.worst;
  const std::vector<std::pair<std::string, double>> quantities{{"grad_loss", problem.grad_loss(b)},
                                                               {"target_length", problem.symbols(b)},
                                                               {"batch_size", survey.sizes.batch},
                                                               {"frames", problem.frames(b)}};
  const auto is_near = [&](double value) {
    return value != 1 && std::abs(factor - value) < relative_tolerance * std::abs(value);
  };
  std::vector<std::string> equal;
  for (const auto& [name, value] : quantities) {
    if (is_near(value))
      equal.push_back(name);
    else if (value != 0 && is_near(1 / value))
      equal.push_back("1/" + name);
  }
  return equal;
}

}  // namespace

// So close to right that any other hypothesis would fit too.
Guess marginal(const Survey& survey) {
  constexpr double few_budgets = 10;
  const auto is_close = [&](const auto& entry) {
    return std::ranges::max(survey.evidence.excess(entry.first, survey.bad.worst)) < few_budgets;
  };
  return std::ranges::all_of(survey.wrong, is_close) ? match(PatternId::near_budget) : Guess();
}

// With c the occupancies of a row's classes, the gradient for log-probabilities is -c, and that for logits is
// softmax * sum(c) - c. The candidate may have given one for the other.
Guess softmax_term(const Survey& survey) {
  constexpr double budgets = 8;
  const Problem& problem = survey.problem;
  if (survey.gradient != names::grad || survey.is_loss_wrong() || spec(problem.op).softmax_groups() > 1) return {};
  const bool normalize = problem.options.normalize;
  const std::vector<double> minus_counts = normalize ? survey.got(names::grad) : survey.expected(names::grad);
  const std::vector<double> limits = survey.allowed(names::grad);
  const double sign = std::copysign(1, problem.grad_loss(survey.bad.worst));
  for (std::size_t i = 0; i < minus_counts.size(); ++i) {
    if (!(sign * minus_counts[i] <= limits[i])) return {};  // c cannot be negative.
  }

  const std::vector<double> logits = slice_of(problem[names::logits], survey.bad.worst);
  const Index classes = survey.sizes.classes;
  std::vector<double> predicted = survey.expected(names::grad);
  for (Index first = 0; first < std::ssize(logits); first += classes) {
    const double used = -std::accumulate(&minus_counts[first], &minus_counts[first] + classes, 0.0);
    if (used == 0) continue;
    const std::vector<double> probabilities = probabilities_of(std::span(logits).subspan(first, classes), normalize);
    for (Index v = 0; v < classes; ++v) predicted[first + v] += (normalize ? -used : used) * probabilities[v];
  }
  if (!survey.fits(names::grad, predicted, budgets)) return {};
  return match(normalize ? PatternId::gradient_for_log_probs : PatternId::gradient_for_logits);
}

Guess other_problem(const Survey& survey) {
  constexpr double largest_cost = 5e6;
  constexpr double budgets = 4;
  if (survey.evidence.subject.cost() > largest_cost) return {};
  for (const auto& [pattern, problem] : nearby_problems(survey.problem)) {
    const Arrays answer = reference::evaluate(problem, {.occupancies = true}).outputs;
    if (std::isnan(answer.at(names::loss).get(survey.bad.worst))) continue;
    const auto is_explained = [&](const auto& entry) {
      return survey.fits(entry.first, slice_of(answer.at(entry.first), survey.bad.worst), budgets);
    };
    if (std::ranges::all_of(survey.wrong, is_explained)) return Match{pattern};
  }
  return {};
}

Guess constant_factor(const Survey& survey) {
  constexpr double budgets = 2;
  constexpr double factor_of_nothing = 1e-15;  // What is left of terms that cancel.
  const bool is_about_loss = survey.gradient.empty();
  const std::string name = is_about_loss ? names::loss : survey.gradient;
  if (!survey.wrong.contains(name)) return {};

  // The least-squares factor.
  std::vector<double> predicted = survey.expected(name);
  const std::vector<double> got = survey.got(name);
  const double factor = std::inner_product(got.begin(), got.end(), predicted.begin(), 0.0) /
                        std::inner_product(predicted.begin(), predicted.end(), predicted.begin(), 0.0);
  for (double& value : predicted) value *= factor;
  if (!std::isfinite(factor) || !survey.fits(name, predicted, budgets * std::max(1.0, std::abs(factor)))) return {};
  if (std::abs(factor) < factor_of_nothing)
    return match(is_about_loss ? PatternId::zero_loss : PatternId::zero_gradient);

  const std::string evidence =
      fmt::format("{} of sequence {} is {:.6g} times the reference", name, survey.bad.worst, factor);
  const std::vector<std::string> equal = quantities_equal_to(factor, survey);
  if (!equal.empty()) return Match{{PatternId::known_factor, equal}, evidence};
  // Any one number is some multiple of another.
  return is_about_loss ? Guess() : match(PatternId::constant_factor, evidence);
}

Guess not_finite(const Survey& survey) {
  if (survey.is_loss_wrong()) {
    const double expected = survey.expected_loss(survey.bad.worst);
    if (std::isnan(expected)) return match(PatternId::nan_input_hidden);
    if (expected < HUGE_VAL && survey.got(names::loss)[0] == HUGE_VAL) return match(PatternId::infinite_loss);
  }
  const bool has_nan = std::ranges::any_of(survey.wrong, [](const auto& entry) { return entry.second.nan > 0; });
  return has_nan ? match(PatternId::unexpected_nan) : Guess();
}

// A gradient that is the right one, rounded a few times to a half precision that the problem does not have.
Guess rounded_to_half(const Survey& survey) {
  constexpr double roundings = 4;
  if (survey.gradient.empty() || survey.is_loss_wrong() || facts(survey.problem.dtype()).bytes == 2) return {};
  const std::vector<double> got = survey.got(survey.gradient);
  const std::vector<double> expected = survey.expected(survey.gradient);
  const std::vector<double> allowed = survey.allowed(survey.gradient);
  for (const Dtype half : {Dtype::bfloat16, Dtype::float16}) {
    bool fits = Tensor::of(half, {std::ssize(got)}, got).values() == got;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double rounding = facts(half).unit_roundoff * std::abs(expected[i]) + facts(half).smallest;
      fits &= std::abs(got[i] - expected[i]) <= allowed[i] + roundings * rounding;
    }
    if (fits) return Match{{PatternId::only_as_precise_as, {facts(half).name}}};
  }
  return {};
}

// The outputs are due in float64 or, for the loss of half-precision logits, in float32, yet fit a narrower type.
Guess rounded(const Survey& survey) {
  const Dtype dtype = survey.problem.dtype();
  const bool is_half = facts(dtype).bytes == 2;
  if (dtype == Dtype::float32 || (is_half && !survey.gradient.empty())) return {};
  const Dtype narrower = is_half ? dtype : Dtype::float32;
  const std::vector<double> got = survey.got(survey.wrong.begin()->first);
  if (Tensor::of(narrower, {std::ssize(got)}, got).values() != got) return {};
  return Match{{PatternId::only_as_precise_as, {facts(narrower).name}}};
}

}  // namespace losscheck::hypotheses
