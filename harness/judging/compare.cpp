#include "harness/judging/compare.h"

#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace losscheck {
namespace {

constexpr Index chunk_size = 2048;

bool is_match(double got, double expected) { return got == expected || (std::isnan(got) && std::isnan(expected)); }

void add_element(OutputErrors& errors, Index at, double got, double expected, double allowed, double largest) {
  const double excess = error_over_budget(got, expected, allowed, largest);
  const bool finite = std::isfinite(got) && std::isfinite(expected);
  if (!finite && excess == 0) return;
  const double error = finite ? std::abs(got - expected) : HUGE_VAL;
  double relative = HUGE_VAL;
  if (finite) relative = std::abs(expected) > allowed ? error / std::abs(expected) : 0;
  if (error > errors.max_abs) {
    errors.max_abs = error;
    errors.max_abs_at = at;
  }
  if (relative > errors.max_rel) {
    errors.max_rel = relative;
    errors.max_rel_at = at;
  }
  if (excess > errors.over_budget) {
    errors.over_budget = excess;
    errors.worst_at = at;
    errors.got = got;
    errors.expected = expected;
    errors.allowed = allowed;
  }
  if (excess > 1) ++errors.count_over;
}

/// `first` covers the lower indices, and wins ties.
OutputErrors join(const OutputErrors& first, const OutputErrors& second) {
  OutputErrors both = second.over_budget > first.over_budget ? second : first;
  const OutputErrors& absolute = second.max_abs > first.max_abs ? second : first;
  const OutputErrors& relative = second.max_rel > first.max_rel ? second : first;
  both.max_abs = absolute.max_abs;
  both.max_abs_at = absolute.max_abs_at;
  both.max_rel = relative.max_rel;
  both.max_rel_at = relative.max_rel_at;
  both.count_over = first.count_over + second.count_over;
  both.compared = first.compared + second.compared;
  return both;
}

}  // namespace

double error_over_budget(double got, double expected, double allowed, double largest) {
  if (is_match(got, expected) || std::isnan(allowed)) return 0;
  if (std::isinf(got) && std::isfinite(expected) && got * expected > 0 &&
      std::abs(expected) + std::fmin(allowed, largest / 1024) > largest)
    return 0;
  if (!std::isfinite(got) || !std::isfinite(expected)) return HUGE_VAL;
  return std::isinf(allowed) ? 0 : std::abs(got - expected) / allowed;
}

OutputErrors compare(const Tensor& got, const Tensor& expected, const Tensor& allowed, double largest) {
  const auto compare_range = [&](const tbb::blocked_range<Index>& range, OutputErrors errors) {
    std::array<std::array<double, chunk_size>, 3> chunks;
    for (Index first = range.begin(); first < range.end(); first += chunk_size) {
      const auto count = static_cast<std::size_t>(std::min(chunk_size, range.end() - first));
      got.read(first, {chunks[0].data(), count});
      expected.read(first, {chunks[1].data(), count});
      allowed.read(first, {chunks[2].data(), count});
      for (std::size_t i = 0; i < count; ++i) {
        if (std::isnan(chunks[2][i])) continue;
        ++errors.compared;
        if (chunks[0][i] != chunks[1][i])
          add_element(errors, first + static_cast<Index>(i), chunks[0][i], chunks[1][i], chunks[2][i], largest);
      }
    }
    return errors;
  };
  return tbb::parallel_reduce(tbb::blocked_range<Index>(0, expected.size(), 32 * chunk_size), OutputErrors(),
                              compare_range, join);
}

Arrays tolerate_conventions(const Problem& problem, Arrays outputs) {
  if (spec(problem.op).customs.agree_without_frames || !outputs.contains(names::loss)) return outputs;
  Tensor& loss = outputs[names::loss] = outputs.at(names::loss).clone();
  for (Index b = 0; b < loss.size(); ++b) {
    if (problem.frames(b) == 0 && problem.symbols(b) == 0 && loss.get(b) == HUGE_VAL) loss.set(b, 0);
  }
  return outputs;
}

Errors compare(Subject& subject, const Arrays& outputs, const Tolerance& tolerance) {
  const Problem& problem = subject.problem;
  const Budget& budget = subject.budget(tolerance);
  Errors errors;
  for (const auto& [name, expected] : subject.expected()) {
    if (!outputs.contains(name)) continue;
    const Tensor& got = outputs.at(name);
    if (spec(problem.op).find(name)->role == Role::integer) {
      errors[name] = compare_ranges(subject, got, expected);
      continue;
    }
    const Dtype due = spec(problem.op).find(name)->dtype(problem.dtype());
    errors[name] = compare(got, expected, budget.allowed.at(name), facts(due).largest);
  }
  return errors;
}

std::vector<double> errors_over_budget(Subject& subject, const std::string& name, const Tensor& output, Index sequence,
                                       const Tolerance& tolerance) {
  const Arrays& allowed = subject.budget(tolerance).allowed;
  const std::vector<double> expected = slice_of(subject.expected().at(name), sequence);
  const std::vector<double> limits =
      allowed.contains(name) ? slice_of(allowed.at(name), sequence) : std::vector<double>(expected.size());
  const double largest = facts(spec(subject.problem.op).find(name)->dtype(subject.problem.dtype())).largest;
  std::vector<double> values = slice_of(output, sequence);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = error_over_budget(values[i], expected[i], limits[i], largest);
  return values;
}

double expected_sum(const Subject& subject, const ReducedLoss& loss) {
  const std::vector<double> losses = subject.expected().at(names::loss).values();
  return std::inner_product(losses.begin(), losses.end(), loss.weights.begin(), 0.0);
}

OutputErrors compare(Subject& subject, const ReducedLoss& loss, const Tolerance& tolerance) {
  const auto terms = static_cast<double>(loss.weights.size() + 2);
  const double rounding =
      terms * facts(working_dtype(subject.problem.dtype())).unit_roundoff + facts(loss.value.dtype()).unit_roundoff;
  double allowed = 0;
  for (Index b = 0; b < std::ssize(loss.weights); ++b) {
    const double size = std::abs(subject.expected().at(names::loss).get(b));
    allowed += loss.weights[b] * (subject.budget(tolerance).allowed.at(names::loss).get(b) + rounding * size);
  }
  const double expected = expected_sum(subject, loss);
  const auto scalar = [](double value) { return Tensor::of(Dtype::float64, {}, {value}); };
  return compare(loss.value, scalar(expected), scalar(std::isfinite(expected) ? allowed : 0), HUGE_VAL);
}

bool diverges(const Errors& errors) {
  return std::ranges::any_of(errors, [](const auto& entry) { return entry.second.count_over > 0; });
}

Spread bit_spread(const Arrays& one, const Arrays& other) {
  Spread spread;
  double widest = -1;
  for (const auto& [name, left] : one) {
    if (!other.contains(name) || left.same_bits(other.at(name))) continue;
    const Tensor& right = other.at(name);
    for (Index i = 0, count = std::min(left.size(), right.size()); i < count; ++i) {
      const double a = left.get(i);
      const double b = right.get(i);
      if (is_match(a, b)) continue;
      spread.outputs.insert(name);
      ++spread.count;
      const double gap = std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL;
      if (gap <= widest) continue;
      widest = gap;
      const DtypeFacts& dtype = facts(left.dtype());
      const double ulp =
          std::max(dtype.smallest, 2 * dtype.unit_roundoff * std::exp2(std::logb(std::max(std::abs(a), std::abs(b)))));
      spread.output = name;
      spread.at = i;
      spread.one = a;
      spread.other = b;
      spread.ulps = std::isinf(gap) ? gap : gap / ulp;
    }
  }
  return spread;
}

}  // namespace losscheck
