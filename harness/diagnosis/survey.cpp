#include "harness/diagnosis/survey.h"

#include <algorithm>
#include <cmath>

#include "cases/transform.h"

namespace losscheck {
namespace {

Wrong count_wrong(const Evidence& evidence, const BadSequences& bad, const ArraySpec& array) {
  const Tensor& got = evidence.outputs.at(array.name);
  const std::vector<bool> is_padding = padding_mask(evidence.subject.problem, array);
  const Index bytes = facts(got.dtype()).bytes;
  Wrong wrong{.lowest = got.shape()};
  for (const Index b : bad.all) {
    const std::vector<double> excess = evidence.excess(array.name, b);
    for (Index i = 0; i < std::ssize(excess); ++i) {
      if (excess[i] <= 1) continue;
      const Index flat = b * std::ssize(excess) + i;
      const std::byte* element = got.data() + flat * bytes;
      ++wrong.count;
      if (is_padding[flat]) ++wrong.in_padding;
      if (std::count(element, element + bytes, static_cast<std::byte>(evidence.poison)) == bytes) ++wrong.poisoned;
      if (std::isnan(got.get(flat))) ++wrong.nan;
      std::ranges::transform(wrong.lowest, unravel(flat, got.shape()), wrong.lowest.begin(),
                             [](Index x, Index y) { return std::min(x, y); });
    }
  }
  return wrong;
}

}  // namespace

Survey::Survey(const Evidence& given, const BadSequences& sequences)
    : evidence(given), problem(given.subject.problem), sizes(problem.sizes()), bad(sequences) {
  for (const ArraySpec& array : spec(problem.op).outputs) {
    if (!evidence.outputs.contains(array.name) || !evidence.subject.expected().contains(array.name)) continue;
    const Wrong found = count_wrong(evidence, bad, array);
    if (found.count == 0) continue;
    wrong[array.name] = found;
    const bool is_wanted = array.role == Role::gradient && gradient.empty();
    if (is_wanted && std::ranges::max(evidence.excess(array.name, bad.worst)) > 1) gradient = array.name;
  }
}

bool Survey::all_wrong_are(Index Wrong::*kind) const {
  return std::ranges::all_of(wrong, [&](const auto& entry) { return entry.second.*kind == entry.second.count; });
}

double Survey::expected_loss(Index sequence) const { return evidence.subject.expected().at(names::loss).get(sequence); }

std::vector<double> Survey::got(const std::string& output) const {
  return slice_of(evidence.outputs.at(output), bad.worst);
}

std::vector<double> Survey::expected(const std::string& output) const {
  return slice_of(evidence.subject.expected().at(output), bad.worst);
}

std::vector<double> Survey::allowed(const std::string& output) const {
  return slice_of(evidence.subject.budget(evidence.tolerance).allowed.at(output), bad.worst);
}

bool Survey::fits(const std::string& output, const std::vector<double>& predicted, double budgets) const {
  constexpr double roundings = 64;
  const std::vector<double> values = got(output);
  const std::vector<double> limits = allowed(output);
  const double largest = limits.empty() ? 0 : std::ranges::max(limits);
  const double rounding = roundings * facts(working_dtype(problem.dtype())).unit_roundoff;
  for (std::size_t i = 0; i < values.size(); ++i) {
    // Padding has no budget, so a value that a hypothesis puts there takes the sequence's largest.
    const double limit = limits[i] == 0 && predicted[i] != 0 ? largest : limits[i];
    if (error_over_budget(values[i], predicted[i], budgets * limit + rounding * std::abs(predicted[i]), HUGE_VAL) > 1)
      return false;
  }
  return true;
}

}  // namespace losscheck
