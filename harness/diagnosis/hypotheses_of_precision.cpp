#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/diagnosis/hypotheses.h"
#include "harness/diagnosis/nearby.h"
#include "harness/judging/measured.h"

namespace losscheck::hypotheses {
namespace {

/// The formats that are coarser than the problem's own, the coarsest first.
std::vector<Dtype> narrower_than(Dtype dtype) {
  if (dtype == Dtype::float64) return {Dtype::bfloat16, Dtype::float16, Dtype::float32};
  if (dtype == Dtype::float32) return {Dtype::bfloat16, Dtype::float16};
  return {};
}

Match as_precise_as(Dtype dtype, std::string evidence) {
  return {{PatternId::only_as_precise_as, {facts(dtype).name}}, std::move(evidence)};
}

bool is_held_by(Dtype dtype, const Tensor& tensor) { return tensor.as(dtype).values() == tensor.values(); }

/// The share of the gradient's larger elements that are off by more than their own rounding.
double share_affected(const Inspection& seen, const std::string& name) {
  constexpr double roundings = 8;
  constexpr double large = 0.01;
  const std::vector<double> got = seen.got.at(name).values();
  const std::vector<double> right = seen.expected.at(name).values();
  double largest = 0;
  for (const double value : right) largest = std::fmax(largest, std::abs(value));
  const double rounding = roundings * facts(seen.evidence.subject.working()).unit_roundoff;
  double counted = 0;
  double affected = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!(std::abs(right[i]) > large * largest)) continue;
    ++counted;
    if (std::abs(got[i] - right[i]) > rounding * std::abs(right[i])) ++affected;
  }
  return counted == 0 ? 0 : affected / counted;
}

}  // namespace

// So close to right that any other hypothesis would fit too.
Guess marginal(const Inspection& seen) {
  constexpr double few_budgets = 10;
  const auto is_close = [&](const auto& entry) {
    return std::ranges::max(seen.evidence.excess(entry.first, seen.bad.worst)) < few_budgets;
  };
  const auto& reduced = seen.evidence.reduced_loss;
  if (reduced && compare(seen.evidence.subject, *reduced, seen.evidence.tolerance).over_budget >= few_budgets)
    return {};
  const bool is_small = seen.relative_error() <= largest_passing_share;
  return is_small && std::ranges::all_of(seen.wrong, is_close) ? match(PatternId::near_budget) : Guess();
}

// Every wrong output holds only numbers of a narrower format, and is about as near to right as that allows.
Guess rounded_outputs(const Inspection& seen) {
  constexpr double most_roundings = 256;
  constexpr double largest_error = 0.1;
  if (seen.wrong.empty()) return {};
  const Dtype own = seen.problem.dtype();
  // The loss of half-precision logits is due in float32.
  const bool is_half_loss = facts(own).bytes == 2 && seen.wrong_gradients().empty();
  const double error = seen.relative_error();
  for (const Dtype dtype : is_half_loss ? std::vector{own} : narrower_than(own)) {
    if (error > std::min(largest_error, most_roundings * facts(dtype).unit_roundoff)) continue;
    const auto is_rounded = [&](const auto& entry) {
      const Tensor& got = seen.got.at(entry.first);
      return is_held_by(dtype, got) && std::ranges::any_of(got.values(), [](double value) { return value != 0; });
    };
    if (std::ranges::all_of(seen.wrong, is_rounded))
      return as_precise_as(dtype, fmt::format("every wrong number is one that {} holds", facts(dtype).name));
  }
  return {};
}

// A lattice in half precision spoils the gradient altogether, and shows in the loss alone.
Guess rounded_losses(const Inspection& seen) {
  constexpr double largest_error = 0.05;
  const auto losses = seen.wrong_losses();
  for (const Dtype half : {Dtype::bfloat16, Dtype::float16}) {
    const auto is_rounded = [&](const auto& loss) {
      const auto [got, right] = loss;
      return is_held_by(half, Tensor::of(Dtype::float64, {}, {got})) && std::abs(got / right - 1) < largest_error;
    };
    const bool was_due = seen.got.contains(names::loss) && seen.got.at(names::loss).dtype() == half;
    if (!was_due && !losses.empty() && std::ranges::all_of(losses, is_rounded))
      return as_precise_as(half, fmt::format("every wrong loss is a number that {} holds", facts(half).name));
  }
  return {};
}

Guess rounded_inputs(const Inspection& seen) {
  constexpr double largest_error = 0.3;
  if (seen.relative_error() > largest_error || !seen.is_affordable()) return {};
  for (const Dtype dtype : narrower_than(seen.problem.dtype())) {
    const auto rounded = [&](Problem problem) {
      for (auto& [name, tensor] : problem.inputs) {
        if (spec(problem.op).find(name)->role == Role::data) tensor = tensor.as(dtype).as(Dtype::float64);
      }
      return problem;
    };
    const std::string to = fmt::format("rounded to {}", facts(dtype).name);
    if (gives_outputs(seen, rounded(seen.sample)))
      return as_precise_as(dtype, "the outputs are right for inputs " + to);
    const std::optional<Problem> scores = as_log_scores(seen.sample);
    if (scores && gives_wrong_loss(seen, rounded(*scores)))
      return as_precise_as(dtype, "the loss is right for log-probabilities " + to);
  }
  return {};
}

// Rounding touches most elements, a little. So do many small slips, but their errors move smoothly with the inputs.
Guess rounded_stage(const Inspection& seen) {
  constexpr double largest_for_float32 = 1e-5;
  constexpr double largest_for_half = 0.1;
  constexpr double largest_for_half_untested = 3e-3;
  constexpr double most = 0.5;
  const auto& errors_are_noise = seen.evidence.errors_are_noise;
  const double error = seen.relative_error();
  if (error > (errors_are_noise ? largest_for_half : largest_for_half_untested)) return {};
  const std::vector<std::string> gradients = seen.wrong_gradients();
  const auto is_widespread = [&](const std::string& name) { return share_affected(seen, name) >= most; };
  if (!std::ranges::all_of(gradients, is_widespread)) return {};
  if (errors_are_noise ? !errors_are_noise() : gradients.empty()) return {};
  std::string evidence = fmt::format("the errors are {:.1g} of the outputs' size", error);
  if (errors_are_noise) evidence += ", and change at random when the inputs move a little";
  const bool is_float64 = seen.evidence.subject.working() == Dtype::float64;
  if (is_float64 && error <= largest_for_float32) return as_precise_as(Dtype::float32, evidence);
  return error > largest_for_float32 ? match(PatternId::half_precision_stage, evidence) : Guess();
}

}  // namespace losscheck::hypotheses
