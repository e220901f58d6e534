#include "harness/judging/compare.h"

#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace losscheck {
namespace {

constexpr Index chunk_size = 2048;

bool is_match(double got, double expected) { return got == expected || (std::isnan(got) && std::isnan(expected)); }

void add_element(OutputErrors& errors, Index at, double got, double expected, double allowed, double largest) {
  const double excess = error_over_budget(got, expected, allowed, largest);
  const bool finite = std::isfinite(got) && std::isfinite(expected);
  if (!finite && excess == 0) return;
  const double error = finite ? std::abs(got - expected) : HUGE_VAL;
  const double relative = !finite ? HUGE_VAL : std::abs(expected) > allowed ? error / std::abs(expected) : 0;
  if (error > errors.max_abs) std::tie(errors.max_abs, errors.max_abs_at) = std::pair(error, at);
  if (relative > errors.max_rel) std::tie(errors.max_rel, errors.max_rel_at) = std::pair(relative, at);
  if (excess > errors.over_budget) {
    std::tie(errors.over_budget, errors.worst_at, errors.got, errors.expected, errors.allowed) =
        std::tuple(excess, at, got, expected, allowed);
  }
  errors.count_over += excess > 1 ? 1 : 0;
}

/// `first` covers the lower indices, and wins ties.
OutputErrors join(const OutputErrors& first, const OutputErrors& second) {
  OutputErrors both = second.over_budget > first.over_budget ? second : first;
  const OutputErrors& absolute = second.max_abs > first.max_abs ? second : first;
  const OutputErrors& relative = second.max_rel > first.max_rel ? second : first;
  std::tie(both.max_abs, both.max_abs_at) = std::pair(absolute.max_abs, absolute.max_abs_at);
  std::tie(both.max_rel, both.max_rel_at) = std::pair(relative.max_rel, relative.max_rel_at);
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
  if (problem.op == Op::ctc || !outputs.contains("loss")) return outputs;
  Tensor& loss = outputs["loss"] = outputs.at("loss").clone();
  for (Index b = 0; b < loss.size(); ++b) {
    if (problem.frames(b) == 0 && problem.symbols(b) == 0 && loss.get(b) == HUGE_VAL) loss.set(b, 0);
  }
  return outputs;
}

Errors compare(Subject& subject, const Arrays& given, const Tolerance& tolerance, bool foreign) {
  const Problem& problem = subject.problem;
  const Arrays outputs = foreign ? tolerate_conventions(problem, given) : given;
  const Budget& budget = subject.budget(tolerance);
  Errors errors;
  for (const auto& [name, expected] : subject.expected()) {
    if (!outputs.contains(name)) continue;
    const Tensor& got = outputs.at(name);
    if (name == "ranges") {
      errors[name] = compare_ranges(problem, got, expected);
      continue;
    }
    const Dtype due = spec(problem.op).find(name)->dtype(problem.dtype());
    errors[name] = compare(got, expected, budget.allowed.at(name), facts(due).largest);
  }
  return errors;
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
      ++spread.count;
      const double gap = std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL;
      if (gap <= widest) continue;
      widest = gap;
      const DtypeFacts& dtype = facts(left.dtype());
      const double ulp =
          std::max(dtype.smallest, 2 * dtype.unit_roundoff * std::exp2(std::logb(std::max(std::abs(a), std::abs(b)))));
      spread = {spread.count, name, i, a, b, std::isinf(gap) ? gap : gap / ulp};
    }
  }
  return spread;
}

}  // namespace losscheck
