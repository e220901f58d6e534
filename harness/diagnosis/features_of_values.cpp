#include <algorithm>
#include <cmath>

#include "cases/generate/random.h"
#include "cases/generate/recipe.h"
#include "harness/diagnosis/edits.h"
#include "harness/diagnosis/features.h"

namespace losscheck {
namespace {

using Row = std::span<const double>;

constexpr double far_from_zero = 20;
constexpr double far_apart = 12;
constexpr double close_together = 4;
/// exp(-loss) is then about to underflow float32.
constexpr double large_loss = 80;

/// The least and the greatest finite value; 0 and 0 if there is none.
std::pair<double, double> finite_range(Row row) {
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;
  for (const double value : row) {
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  }
  return least <= greatest ? std::pair(least, greatest) : std::pair(0.0, 0.0);
}

/// A feature that some row has, and that `mend` takes out of it.
Feature of_rows(PatternId trigger, Feature::Sort sort, const char* without, bool (*has)(Row),
                void (*mend)(std::span<double>, Random&)) {
  const auto sequences = [=](const Subject& subject) {
    std::vector<bool> flags(subject.problem.sizes().batch);
    for_each_row(subject.problem, [&](Index b, Row row) { flags[b] = flags[b] || has(row); });
    return flags;
  };
  const auto removals = [=](const Probe& probe) {
    Random random(0);
    return std::vector{with_values(probe.problem(), [&](std::span<double> row) {
      if (has(row)) mend(row, random);
    })};
  };
  return {.trigger = {trigger}, .sort = sort, .without = without, .sequences = sequences, .removals = removals};
}

bool is_nan_or_infinity(double value) { return !(value < HUGE_VAL); }

bool has_nan(Row row) { return std::ranges::any_of(row, is_nan_or_infinity); }

void clear_nan(std::span<double> row, Random& /*random*/) {
  std::ranges::replace_if(row, is_nan_or_infinity, finite_range(row).first - 1);
}

bool has_mask(Row row) { return std::ranges::count(row, -HUGE_VAL) > 0; }

void unmask(std::span<double> row, Random& random) {
  const double least = finite_range(row).first;
  for (double& value : row) {
    if (value == -HUGE_VAL) value = least - random.uniform();
  }
}

bool is_shifted(Row row) { return std::abs(finite_range(row).second) > far_from_zero; }

void shift_to_zero(std::span<double> row, Random& /*random*/) {
  const double greatest = finite_range(row).second;
  for (double& value : row) value -= greatest;
}

bool is_wide(Row row) {
  const auto [least, greatest] = finite_range(row);
  return greatest - least > far_apart;
}

void draw_together(std::span<double> row, Random& random) {
  const double least = finite_range(row).second - close_together;
  for (double& value : row) {
    if (std::isfinite(value) && value < least) value = least + random.uniform();
  }
}

bool is_flat(Row row) {
  const auto [least, greatest] = finite_range(row);
  return least == greatest && std::ranges::count(row, greatest) > 1;
}

void roughen(std::span<double> row, Random& random) {
  for (double& value : row) value += random.normal();
}

/// The same integers and options, with logits that are sure of one alignment.
Problem with_small_loss(const Problem& problem) {
  constexpr double sure = 20;
  Recipe recipe;
  recipe.op = problem.op;
  recipe.options = problem.options;
  recipe.sizes = problem.sizes();
  recipe.logits = Logits::peaked;
  recipe.margin = sure;
  recipe.offset = problem.options.normalize ? 0 : -sure;
  for (const auto& [name, tensor] : problem.inputs) {
    if (spec(problem.op).find(name)->role != Role::data && name != names::ranges) recipe.given[name] = tensor;
  }
  return generate(recipe, 0, problem.dtype());
}

Feature has_large_loss() {
  const auto sequences = [](const Subject& subject) {
    std::vector<bool> flags(subject.problem.sizes().batch);
    if (!subject.expected().contains(names::loss)) return flags;
    for (Index b = 0; b < std::ssize(flags); ++b) {
      const double loss = subject.expected().at(names::loss).get(b);
      flags[b] = loss > large_loss && loss < HUGE_VAL;
    }
    return flags;
  };
  return {.trigger = {PatternId::only_large_loss},
          .without = "at the same sizes, with logits that make the loss small",
          .sequences = sequences,
          .removals = [](const Probe& probe) { return std::vector{with_small_loss(probe.problem())}; }};
}

}  // namespace

std::vector<Feature> features_of_values(bool out_of_range) {
  using enum Feature::Sort;
  std::vector<Feature> features{
      of_rows(PatternId::only_nan_input, edge, "with numbers in their place", has_nan, clear_nan),
      of_rows(PatternId::only_masked_class, edge, "with finite logits in place of -inf", has_mask, unmask),
      of_rows(PatternId::only_shifted_logits, common, "with each row's maximum subtracted", is_shifted, shift_to_zero)};
  if (out_of_range) features.push_back(has_large_loss());
  features.push_back(of_rows(PatternId::only_wide_logits, common, "with each row's logits within 4 of its largest",
                             is_wide, draw_together));
  features.push_back(of_rows(PatternId::only_equal_logits, common, "with noise on them", is_flat, roughen));
  return features;
}

}  // namespace losscheck
