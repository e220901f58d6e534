#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "harness/diagnosis/edits.h"
#include "harness/diagnosis/hypotheses.h"

namespace losscheck::hypotheses {
namespace {

/// A wrong loss, and the right one.
using Loss = std::pair<double, double>;

template <typename Test>
bool all_wrong_losses(const Inspection& seen, const Test& holds) {
  const std::vector<Loss> losses = seen.wrong_losses();
  return !losses.empty() &&
         std::ranges::all_of(losses, [&](const Loss& loss) { return holds(loss.first, loss.second); });
}

/// True for the numbers that code puts in place of an infinite loss, or just above one of the large ones: a path that
/// pays the stand-in once still collects its other scores.
bool is_a_stand_in(double loss) {
  constexpr double exact = 2e-6;
  constexpr double least_round = 100;
  constexpr double least_with_other_scores = 1e4;
  constexpr double other_scores = 0.01;
  const auto is_near = [&](double value) { return std::abs(loss / value - 1) < exact; };
  for (const double smallest : {double{FLT_MIN}, double{FLT_TRUE_MIN}, DBL_MIN, DBL_TRUE_MIN}) {
    if (is_near(-std::log(smallest))) return true;
  }
  if (is_near(facts(Dtype::float16).largest) || is_near(FLT_MAX) || is_near(DBL_MAX)) return true;
  if (loss < least_round) return false;
  const double power = std::pow(10.0, std::floor(std::log10(loss * (1 + exact))));
  const double round = power * std::round(loss / power);
  return is_near(round) || (round >= least_with_other_scores && std::abs(loss / round - 1) < other_scores);
}

/// For an infinite loss: the format in which exp(-loss) would be 0, if that sets the wrong losses apart.
std::string underflow_evidence(const Inspection& seen) {
  for (const auto& [dtype, normal] : {std::pair(Dtype::float64, DBL_MIN), {Dtype::float32, FLT_MIN}}) {
    const double least = -std::log(normal);
    if (all_wrong_losses(seen, [&](double /*got*/, double right) { return right > least; }))
      return fmt::format("the true loss is above {:.0f}, where a probability underflows {}", least, facts(dtype).name);
  }
  return "";
}

}  // namespace

Guess overflowed(const Inspection& seen) {
  const double largest = facts(Dtype::float16).largest;
  const bool has_float16 =
      seen.problem.dtype() == Dtype::float16 || seen.evidence.tolerance.saved_in_half.contains(names::loss);
  const auto overflows = [&](double got, double right) {
    return got == HUGE_VAL && right > largest && right < HUGE_VAL;
  };
  return has_float16 && all_wrong_losses(seen, overflows) ? match(PatternId::loss_overflows) : Guess();
}

Guess capped(const Inspection& seen) {
  constexpr double least_for_no_path = 1e4;
  constexpr double far_below = 0.95;
  const auto is_capped = [&](double got, double right) {
    if (!std::isfinite(got) || !(got < far_below * right)) return false;
    return is_a_stand_in(got) || (right == HUGE_VAL && got >= least_for_no_path);
  };
  if (!all_wrong_losses(seen, is_capped)) return {};
  const auto [got, right] = seen.wrong_losses().front();
  return match(PatternId::capped_loss, fmt::format("a loss of {:.6g} comes out as {:.6g}", right, got));
}

Guess zero_loss(const Inspection& seen) {
  const auto& reduced = seen.evidence.reduced_loss;
  const bool is_zero = reduced ? seen.is_loss_wrong() && reduced->value.get(0) == 0
                               : all_wrong_losses(seen, [](double got, double /*right*/) { return got == 0; });
  return is_zero ? match(PatternId::zero_loss) : Guess();
}

Guess negative(const Inspection& seen) {
  if (!seen.problem.keeps(Law::not_negative)) return {};
  const auto& reduced = seen.evidence.reduced_loss;
  const bool is_negative = reduced ? seen.is_loss_wrong() && reduced->value.get(0) < 0
                                   : all_wrong_losses(seen, [](double got, double /*right*/) { return got < 0; });
  return is_negative ? match(PatternId::negative_loss, "no probability exceeds 1") : Guess();
}

Guess not_finite(const Inspection& seen) {
  if (all_wrong_losses(seen, [](double /*got*/, double right) { return std::isnan(right); }))
    return match(PatternId::nan_input_hidden);
  if (all_wrong_losses(seen, [](double got, double right) { return got == HUGE_VAL && std::isfinite(right); }))
    return match(PatternId::infinite_loss, underflow_evidence(seen));
  if (all_wrong_losses(seen, [](double got, double right) { return std::isfinite(got) && right == HUGE_VAL; }))
    return match(PatternId::finite_loss);
  const auto& reduced = seen.evidence.reduced_loss;
  const bool has_nan = std::ranges::any_of(seen.wrong, [](const auto& entry) { return entry.second.nan > 0; }) ||
                       (reduced && seen.is_loss_wrong() && std::isnan(reduced->value.get(0)));
  return has_nan ? match(PatternId::unexpected_nan) : Guess();
}

Guess zero_gradient(const Inspection& seen) {
  const std::vector<std::string> gradients = seen.wrong_gradients();
  const auto is_zero = [&](const std::string& name) {
    return std::ranges::all_of(seen.bad.all, [&](Index b) {
      return std::ranges::all_of(slice_of(seen.evidence.outputs.at(name), b), [](double value) { return value == 0; });
    });
  };
  if (seen.is_loss_wrong() || gradients.empty() || !std::ranges::all_of(gradients, is_zero)) return {};
  return match(PatternId::zero_gradient);
}

// Rows that were skipped for any other reason would have large elements among them, or small ones outside them.
Guess cut_off(const Inspection& seen) {
  constexpr double largest_cut_off = 0.02;
  const std::vector<std::string> gradients = seen.wrong_gradients();
  if (seen.is_loss_wrong() || gradients.empty()) return {};
  double largest_dropped = 0;
  double smallest_kept = HUGE_VAL;
  for (const std::string& name : gradients) {
    const Index columns = seen.got.at(name).shape().back();
    for (Index i = 0; i < std::ssize(seen.sampled); ++i) {
      const std::vector<double> got = slice_of(seen.got.at(name), i);
      const std::vector<double> right = slice_of(seen.expected.at(name), i);
      const std::vector<double> excess = seen.evidence.excess(name, seen.sampled[i]);
      for (Index first = 0; first < std::ssize(got); first += columns) {
        double kept = 0;
        for (Index j = first; j < first + columns; ++j) {
          const double size = std::abs(right[j] / seen.sample.grad_loss(i));
          if (excess[j] > 1 && got[j] != 0) return {};
          if (excess[j] > 1) largest_dropped = std::max(largest_dropped, size);
          if (got[j] != 0) kept = std::max(kept, size);
        }
        if (kept > 0) smallest_kept = std::min(smallest_kept, kept);
      }
    }
  }
  // A row's largest element can be well below the occupancy that a cut-off tests.
  constexpr double overlap = 100;
  if (largest_dropped > largest_cut_off || overlap * smallest_kept < largest_dropped) return {};
  return match(PatternId::small_values_dropped,
               fmt::format("none that is dropped exceeds {:.2g} of grad_loss", largest_dropped));
}

Guess clipped(const Inspection& seen) {
  const std::vector<std::string> gradients = seen.wrong_gradients();
  if (seen.is_loss_wrong() || gradients.size() != 1) return {};
  double limit = 0;
  for (const double value : seen.got.at(gradients[0]).values()) limit = std::fmax(limit, std::abs(value));
  std::vector<double> values = seen.expected.at(gradients[0]).values();
  // One element that is too small is always the limit of some clip.
  const auto is_beyond = [&](double value) { return std::abs(value) > limit; };
  if (limit == 0 || std::ranges::count_if(values, is_beyond) < 2) return {};
  for (double& value : values) value = std::clamp(value, -limit, limit);
  if (!seen.explains(gradients[0], Tensor::of(Dtype::float64, seen.got.at(gradients[0]).shape(), values))) return {};
  return match(PatternId::gradient_clipped, fmt::format("its limit is {:.4g}", limit));
}

Guess probability(const Inspection& seen) {
  constexpr double close = 1e-3;
  const auto is_probability = [](double got, double right) {
    return got > 0 && std::abs(std::log(got) + right) < close;
  };
  return all_wrong_losses(seen, is_probability) ? match(PatternId::probability_for_loss) : Guess();
}

Guess exp_overflows(const Inspection& seen) {
  // An infinite loss has too many other causes.
  if (!all_wrong_losses(seen, [](double got, double right) { return std::isnan(got) && std::isfinite(right); }))
    return {};
  std::vector<double> largest(seen.sizes.batch, -HUGE_VAL);
  for_each_row(seen.problem, [&](Index b, std::span<const double> row) {
    largest[b] = std::fmax(largest[b], std::ranges::max(row));
  });
  for (const Dtype dtype : {seen.problem.dtype(), Dtype::float32}) {
    const double limit = std::log(facts(dtype).largest);
    std::vector<Index> overflowing = span_of(0, seen.sizes.batch);
    std::erase_if(overflowing, [&](Index b) { return !(largest[b] > limit && largest[b] < HUGE_VAL); });
    if (overflowing.empty() || overflowing != seen.bad.all) continue;
    return Match{{PatternId::exp_overflows, {facts(dtype).name}},
                 fmt::format("sequence {} has a logit of {:.4g}, and the limit is {:.4g}", seen.bad.worst,
                             largest[seen.bad.worst], limit)};
  }
  return {};
}

}  // namespace losscheck::hypotheses
