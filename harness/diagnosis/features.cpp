#include "harness/diagnosis/features.h"

#include <algorithm>
#include <cmath>

#include "cases/transform.h"
#include "harness/diagnosis/edits.h"

namespace losscheck {
namespace {

using Problems = std::vector<Problem>;

Problem with_clean_padding(const Problem& problem) {
  const Blanks blanks = problem.blanks();
  const bool has_labels = spec(problem.op).is_loss() && problem.sizes().classes > blanks.count;
  return with_padding_values(problem, 0, has_labels ? blanks.other_class(0) : 0);
}

Feature padding_values() {
  const auto sequences = [](const Subject& subject) {
    const Problem clean = with_clean_padding(subject.problem);
    const bool is_clean = std::ranges::all_of(
        clean.inputs, [&](const auto& entry) { return entry.second.same_bits(subject.problem[entry.first]); });
    return std::vector<bool>(clean.sizes().batch, !is_clean);
  };
  return {.trigger = {PatternId::depends_on_padding},
          .without = "with zeros and ordinary labels in the padding",
          .sequences = sequences,
          .removals = [](const Probe& probe) { return Problems{with_clean_padding(probe.problem())}; }};
}

Feature option(const std::string& name, const Scalar& value) {
  const bool is_named_with_value = std::holds_alternative<std::string>(value) || name == "normalize";
  const auto is_on = [=](const Problem& problem, Index /*b*/) {
    const OptionSpec& row = find_option(name);
    return is_named_with_value ? row.value_in(problem.options) == value : row.is_changed_in(problem.options);
  };
  const auto removals = [=](const Probe& probe) {
    Problem without = probe.problem();
    without.options = without_option(without.options, name);
    return Problems{without};
  };
  return {.trigger = {PatternId::only_with_option, {is_named_with_value ? name + "=" + to_string(value) : name}},
          .without = "with " + name + " at its default",
          .sequences = each_sequence(is_on),
          .removals = removals};
}

Feature weights(PatternId trigger, const char* without, bool (*has)(double), double replacement) {
  const auto removals = [=](const Probe& probe) {
    Problem changed = probe.problem();
    Tensor& grad_loss = changed.inputs[names::grad_loss] = changed[names::grad_loss].clone();
    for (Index b = 0; b < grad_loss.size(); ++b) {
      if (has(grad_loss.get(b))) grad_loss.set(b, replacement);
    }
    return Problems{changed};
  };
  return {.trigger = {trigger},
          .without = without,
          .sequences = each_sequence([=](const Problem& problem, Index b) { return has(problem.grad_loss(b)); }),
          .removals = removals};
}

std::vector<Feature> features_of_weights() {
  constexpr double half = 0.5;
  return {
      weights(
          PatternId::only_zero_weight, "with 0.5 in place of that weight", [](double w) { return w == 0; }, half),
      weights(
          PatternId::only_negative_weight, "with 0.5 in place of that weight", [](double w) { return w < 0; }, half),
      weights(
          PatternId::only_weighted, "with a grad_loss of 1", [](double w) { return w != 1; }, 1)};
}

/// float64 has faults of its own in much code, so a search never moves to it.
Feature dtype_of(Dtype dtype) {
  const Dtype other = dtype == Dtype::float32 ? Dtype::float64 : Dtype::float32;
  return {.trigger = {PatternId::only_in_dtype, {facts(dtype).name}},
          .sort = dtype == Dtype::float32 ? Feature::Sort::neutral : Feature::Sort::common,
          .without = std::string("in ") + facts(other).name,
          .sequences = each_sequence([=](const Problem& problem, Index /*b*/) { return problem.dtype() == dtype; }),
          .removals = [=](const Probe& probe) { return Problems{with_dtype(probe.problem(), other)}; }};
}

Problem with_duration_values(Problem problem, const std::vector<Index>& values) {
  Tensor& durations = problem.inputs.at(spec(problem.op).input_with(Axis::durations)->name);
  durations = Tensor::of(durations.dtype(), durations.shape(), {values.begin(), values.end()});
  return problem;
}

Feature uneven_durations() {
  const auto consecutive = [](const Problem& problem) { return span_of(0, problem.sizes().durations); };
  const auto removals = [=](const Probe& probe) {
    return Problems{with_duration_values(probe.problem(), consecutive(probe.problem()))};
  };
  return {.trigger = {PatternId::only_uneven_durations},
          .without = "with those durations",
          .sequences = each_sequence(
              [=](const Problem& problem, Index /*b*/) { return problem.durations() != consecutive(problem); }),
          .removals = removals};
}

Feature unsorted_durations() {
  const auto removals = [](const Probe& probe) {
    std::vector<Index> sorted = probe.problem().durations();
    std::ranges::sort(sorted);
    return Problems{with_duration_values(probe.problem(), sorted)};
  };
  return {.trigger = {PatternId::only_unsorted_durations},
          .without = "with the durations sorted",
          .sequences = each_sequence(
              [](const Problem& problem, Index /*b*/) { return !std::ranges::is_sorted(problem.durations()); }),
          .removals = removals};
}

std::vector<Feature> features_of_windows() {
  const auto evened = [](Problem problem) {
    problem = with_padding_values(problem, 0, problem.blanks().other_class(0));
    problem.inputs[names::ranges] = even_windows(problem, problem.sizes());
    return problem;
  };
  const auto is_uneven = [](const Subject& subject) {
    const Problem& problem = subject.problem;
    const bool differs =
        problem.has_windows() && problem[names::ranges].values() != even_windows(problem, problem.sizes()).values();
    return std::vector<bool>(problem.sizes().batch, differs);
  };
  const auto is_narrow = [](const Problem& problem, Index b) {
    return problem.has_windows() && problem.sizes().width <= problem.symbols(b);
  };
  const auto widened = [](const Probe& probe) {
    return Problems{with_size(probe.problem(), Axis::width, probe.problem().sizes().symbols + 1)};
  };
  return {{.trigger = {PatternId::only_uneven_windows},
           .without = "with windows that climb evenly",
           .sequences = is_uneven,
           .removals = [=](const Probe& probe) { return Problems{evened(probe.problem())}; }},
          {.trigger = {PatternId::only_narrow_band},
           .sort = Feature::Sort::neutral,
           .without = "at full width",
           .sequences = each_sequence(is_narrow),
           .removals = widened}};
}

}  // namespace

std::function<std::vector<bool>(const Subject&)> each_sequence(std::function<bool(const Problem&, Index)> has) {
  return [has = std::move(has)](const Subject& subject) {
    std::vector<bool> flags(subject.problem.sizes().batch);
    for (Index b = 0; b < std::ssize(flags); ++b) flags[b] = has(subject.problem, b);
    return flags;
  };
}

std::vector<Feature> features_of(const Problem& problem, bool out_of_range) {
  const OpSpec& op = spec(problem.op);
  std::vector<Feature> features;
  const auto add = [&](std::vector<Feature> more) { std::ranges::move(more, std::back_inserter(features)); };
  if (problem.has_lengths()) {
    add({padding_values()});
    add(features_of_lengths(problem));
  }
  if (op.is_loss()) add(features_of_values(out_of_range));
  for (const auto& [name, value] : changed_options(problem.options)) {
    if (std::ranges::count(op.required_options, name) == 0) add({option(name, value)});
  }
  if (op.is_loss()) {
    add(features_of_weights());
    add(features_of_labels());
  }
  if (op.input_with(Axis::durations) != nullptr) add({unsorted_durations()});
  if (op.input_with(Axis::classes_and_durations) != nullptr) add({uneven_durations()});
  if (problem.has_windows()) add(features_of_windows());
  add({dtype_of(problem.dtype())});
  return features;
}

}  // namespace losscheck
