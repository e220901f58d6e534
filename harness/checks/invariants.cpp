#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "cases/transform.h"
#include "harness/checks/checks.h"

namespace losscheck {
namespace {

void require_not_negative(Trial& trial, const Tensor& loss, const Tensor& allowed) {
  const bool strict = trial.settings.tolerance.kind == Tolerance::Kind::strict;
  for (Index b = 0; b < loss.size(); ++b) {
    if (std::isnan(trial.subject.expected().at("loss").get(b)) || !(loss.get(b) < (strict ? 0 : -allowed.get(b))))
      continue;
    trial.diverge(trial.baseline(), "negative_loss",
                  fmt::format("loss[{}] is {:.9g}, but no probability exceeds 1", b, loss.get(b)));
  }
}

void require_zero_padding(Trial& trial, const ArraySpec& array, const Tensor& values, const Tensor& allowed) {
  std::vector<double> run;
  for_each_padding(trial.problem, array, [&](Index first, Index count) {
    if (std::isnan(allowed.get(first))) return;
    run.resize(count);
    values.read(first, run);
    const auto found =
        std::ranges::find_if(run, [limit = allowed.get(first)](double value) { return !(std::abs(value) <= limit); });
    if (found == run.end()) return;
    trial.diverge(trial.baseline(), "nonzero_padding",
                  fmt::format("{}{} lies in padding, and is {:.9g}", array.name,
                              to_string(unravel(first + (found - run.begin()), values.shape())), *found));
  });
}

void require_zero_row_sums(Trial& trial, const std::string& name, const Tensor& gradient, const Tensor& allowed) {
  std::vector<double> row(gradient.shape().back());
  const auto sum_at = [&](const Tensor& tensor, Index first) {
    tensor.read(first, row);
    return std::accumulate(row.begin(), row.end(), 0.0L);
  };
  for (Index first = 0, count = gradient.size(); first < count; first += std::ssize(row)) {
    const long double sum = sum_at(gradient, first);
    if (sum == 0 || !(std::abs(sum) > sum_at(allowed, first))) continue;
    Shape place = unravel(first, gradient.shape());
    place.pop_back();
    trial.diverge(trial.baseline(), "nonzero_row_sum",
                  fmt::format("{}{} sums to {:.9g}, but a softmax's gradient sums to 0", name, to_string(place),
                              static_cast<double>(sum)));
  }
}

/// A CTC gradient is a probability less an occupancy. This can fail even where no accuracy can be asked for.
void require_bounded(Trial& trial, const Tensor& gradient) {
  const double slack = 1 + 16 * facts(trial.problem.dtype()).unit_roundoff;
  for (Index b = 0; b < gradient.shape()[0]; ++b) {
    const double limit = slack * std::abs(trial.problem.grad_loss(b)) + facts(trial.problem.dtype()).smallest;
    for (const double value : slice_of(gradient, b)) {
      if (!(std::abs(value) > limit)) continue;
      trial.diverge(trial.baseline(), "impossible_gradient",
                    fmt::format("grad[{}] holds {:.9g}, which exceeds grad_loss", b, value));
    }
  }
}

}  // namespace

bool check_invariants(Trial& trial) {
  const Problem& problem = trial.problem;
  if (!spec(problem.op).is_loss()) return false;
  const Options& options = problem.options;
  const Arrays& allowed = trial.subject.budget(trial.settings.tolerance).allowed;
  for (const auto& [name, values] : trial.baseline().outputs()) {
    const ArraySpec& array = *spec(problem.op).find(name);
    if (array.role == Role::loss && problem.is_probability()) require_not_negative(trial, values, allowed.at(name));
    if (name == "grad" && problem.op == Op::ctc && trial.settings.tolerance.kind == Tolerance::Kind::strict)
      require_bounded(trial, values);
    if (array.role != Role::gradient && array.role != Role::occupancy) continue;
    if (name != "grad_lm" || !problem.couples_batch()) require_zero_padding(trial, array, values, allowed.at(name));
    if (array.role == Role::gradient && options.normalize && !options.hat && options.clamp == 0) {
      require_zero_row_sums(trial, name, values, allowed.at(name));
    }
  }
  return true;
}

}  // namespace losscheck
