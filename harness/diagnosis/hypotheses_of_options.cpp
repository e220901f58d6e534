#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cases/transform.h"
#include "harness/diagnosis/hypotheses.h"
#include "harness/diagnosis/nearby.h"

namespace losscheck::hypotheses {
namespace {

Problem with_option(Problem problem, const std::string& name, const Scalar& value) {
  set_option(problem.options, name, value);
  return problem;
}

Problem with_option_off(Problem problem, const std::string& name) {
  problem.options = without_option(problem.options, name);
  return problem;
}

/// Those that are on. Other hypotheses deal with the softmax.
std::vector<std::string> options_in_use(const Problem& problem) {
  std::vector<std::string> in_use;
  for (const auto& option : changed_options(problem.options)) {
    if (option.first != "normalize") in_use.push_back(option.first);
  }
  return in_use;
}

std::vector<std::string> real_options(Op op) {
  std::vector<std::string> real;
  for (const std::string& name : spec(op).options) {
    if (std::holds_alternative<double Options::*>(find_option(name).field)) real.push_back(name);
  }
  return real;
}

double real_value(const Problem& problem, const std::string& name) {
  return std::get<double>(find_option(name).value_in(problem.options));
}

/// Whether the only wrong losses are those of sequences with no path, and each is `value`.
bool has_loss_without_path(const Inspection& seen, double value) {
  const auto has_no_path = [&](Index b) { return seen.evidence.subject.has_no_path(b); };
  const auto is_value = [&](const auto& loss) { return loss.first == value; };
  const auto losses = seen.wrong_losses();
  return !losses.empty() && std::ranges::all_of(seen.bad.all, has_no_path) && std::ranges::all_of(losses, is_value);
}

/// The value of an option that gives the first sampled loss, by the secant method.
std::optional<double> value_that_gives_loss(const Inspection& seen, const std::string& name) {
  constexpr int steps = 5;
  constexpr double first_step = 0.01;
  if (!seen.wrong.contains(names::loss)) return std::nullopt;
  const double wanted = seen.got.at(names::loss).get(0);
  double before = real_value(seen.sample, name);
  double miss_before = seen.expected.at(names::loss).get(0) - wanted;
  double value = before + first_step;
  for (int step = 0; step < steps; ++step) {
    if (!std::isfinite(miss_before) || !(value > 0 && value < HUGE_VAL)) return std::nullopt;
    const std::optional<Arrays> answer = answer_to(seen, with_option(seen.sample, name, value), false);
    if (!answer) return std::nullopt;
    const double miss = answer->at(names::loss).get(0) - wanted;
    if (miss == miss_before) break;
    const double next = value - miss * (value - before) / (miss - miss_before);
    before = std::exchange(value, next);
    miss_before = miss;
  }
  return value > 0 && value < HUGE_VAL ? std::optional(value) : std::nullopt;
}

Match other_value_of(const Inspection& seen, const std::string& name, double value) {
  const bool is_off = real_value(seen.sample, name) == 0;
  return {{is_off ? PatternId::as_if_option_on : PatternId::as_if_other_value, {name}},
          fmt::format("the outputs are those for {} = {:.4g}, not {:.4g}", name, value, real_value(seen.sample, name))};
}

}  // namespace

Guess option_off(const Inspection& seen) {
  if (seen.problem.options.zero_infinity && has_loss_without_path(seen, HUGE_VAL))
    return Match{{PatternId::as_if_option_off, {"zero_infinity"}}};
  for (const std::string& name : options_in_use(seen.sample)) {
    if (gives_outputs(seen, with_option_off(seen.sample, name))) return Match{{PatternId::as_if_option_off, {name}}};
  }
  return {};
}

Guess option_half_applied(const Inspection& seen) {
  const bool is_gradient_wrong = !seen.wrong_gradients().empty();
  if (!seen.has_loss() || !seen.has_gradient() || seen.is_loss_wrong() == is_gradient_wrong) return {};
  for (const std::string& name : options_in_use(seen.sample)) {
    const Problem without = with_option_off(seen.sample, name);
    if (gives_wrong_loss(seen, without)) {
      const char* convention = "that is warp-rnnt's convention; to accept it, add --takes fastemit_gradient_only";
      return Match{{PatternId::option_only_in_gradient, {name}}, name == "fastemit_lambda" ? convention : ""};
    }
    const std::optional<Arrays> answer = is_gradient_wrong ? answer_to(seen, without, true) : std::nullopt;
    if (answer && seen.explains_gradients(*answer)) return Match{{PatternId::option_only_in_loss, {name}}};
  }
  return {};
}

Guess option_on(const Inspection& seen) {
  if (!seen.problem.options.zero_infinity && has_loss_without_path(seen, 0))
    return Match{{PatternId::as_if_option_on, {"zero_infinity"}},
                 "if that is by design, add --takes always_zero_infinity"};
  for (const std::string& name : spec(seen.problem.op).options) {
    const OptionSpec& option = find_option(name);
    const bool is_switch = std::holds_alternative<bool Options::*>(option.field);
    const bool is_word = std::holds_alternative<Topology Options::*>(option.field);
    if (name == "normalize" || name == "zero_infinity" || !(is_switch || is_word)) continue;
    for (const Scalar& value : option.fuzz_values) {
      if (value == option.value_in(seen.sample.options)) continue;
      if (gives_outputs(seen, with_option(seen.sample, name, value)))
        return Match{{PatternId::as_if_option_on, {is_word ? name + "=" + to_string(value) : name}}};
    }
  }
  return {};
}

Guess options_swapped(const Inspection& seen) {
  const std::vector<std::string> real = real_options(seen.problem.op);
  for (auto one = real.begin(); one != real.end(); ++one) {
    for (auto other = one + 1; other != real.end(); ++other) {
      const double first = real_value(seen.sample, *one);
      const double second = real_value(seen.sample, *other);
      if (first != second && gives_outputs(seen, with_option(with_option(seen.sample, *one, second), *other, first)))
        return Match{{PatternId::as_if_options_swapped, {*one, *other}}};
    }
  }
  return {};
}

// One loss can be fitted by any option, so the value must be a round one unless something else bears it out.
Guess option_with_other_value(const Inspection& seen) {
  const bool has_one_number = seen.wrong_gradients().empty() && (seen.sampled.size() < 2 || seen.evidence.reduced_loss);
  const std::vector<std::string> real = real_options(seen.problem.op);
  for (const std::string& name : real) {
    std::optional<double> value = value_that_gives_loss(seen, name);
    if (value && has_one_number) value = std::stod(fmt::format("{:.0e}", *value));
    if (!value || *value == real_value(seen.sample, name)) continue;
    // Any small factor on the loss is also a FastEmit that has no symbols to act on.
    if (has_one_number && seen.has_gradient() && name == "fastemit_lambda") continue;
    if (gives_outputs(seen, with_option(seen.sample, name, *value))) return other_value_of(seen, name, *value);
  }
  // k2 has both its smoothing scales on by default.
  constexpr double usual_scale = 0.1;
  const bool has_scales = std::ranges::count(real, "am_only_scale") > 0 && can_try_whole_batch(seen);
  if (!has_scales) return {};
  const Problem smoothed =
      with_option(with_option(seen.problem, "am_only_scale", usual_scale), "lm_only_scale", usual_scale);
  const std::optional<Arrays> answer = seen.is_loss_wrong() ? answer_to(seen, smoothed, false) : std::nullopt;
  if (!answer || !seen.explains(names::loss, select_sequences(smoothed.op, *answer, seen.sampled).at(names::loss)))
    return {};
  return Match{{PatternId::as_if_option_on, {"smoothing"}},
               "the loss is that for lm_only_scale = am_only_scale = 0.1, k2's defaults"};
}

Guess other_clamp(const Inspection& seen) {
  if (seen.is_loss_wrong() || !seen.wrong.contains(names::grad)) return {};
  if (std::ranges::count(spec(seen.problem.op).options, "clamp") == 0) return {};
  const double clamp = seen.problem.options.clamp;
  if (const auto answer = clamp > 0 ? answer_to(seen, with_option_off(seen.sample, "clamp"), true) : std::nullopt) {
    std::vector<double> values = answer->at(names::grad).values();
    for (double& value : values) value = std::clamp(value, -clamp, clamp);
    if (seen.explains(names::grad, Tensor::of(Dtype::float64, answer->at(names::grad).shape(), values)))
      return match(PatternId::clamp_after_weight);
  }
  double largest = 0;
  for (const double value : slice_of(seen.got.at(names::grad), 0))
    largest = std::fmax(largest, std::abs(value / seen.sample.grad_loss(0)));
  if (!(largest > 0 && largest < HUGE_VAL) || !gives_outputs(seen, with_option(seen.sample, "clamp", largest)))
    return {};
  return other_value_of(seen, "clamp", largest);
}

}  // namespace losscheck::hypotheses
