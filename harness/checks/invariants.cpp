// What holds for any right answer, whatever its rounding.
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "cases/transform.h"
#include "harness/checks/checks.h"

namespace losscheck {
namespace {

bool is_strict(const Trial& trial) { return trial.settings.tolerance.kind == Tolerance::Kind::strict; }

const Tensor& allowed_in(Trial& trial, const std::string& output) {
  return trial.subject.budget(trial.settings.tolerance).allowed.at(output);
}

/// Under the standard budget, a loss that rounding could have made negative gets only a note.
void require_not_negative(Trial& trial, const Call& call, const std::string& name, double loss, bool within_budget) {
  if (!(loss < 0)) return;
  if (is_strict(trial) || !within_budget) {
    trial.flag(call, FindingKind::negative_loss, fmt::format("{} is {:.9g}, but no probability exceeds 1", name, loss),
               {.arrays = {names::loss}});
    return;
  }
  const std::string remark = "a loss is negative, though by no more than rounding; --budget strict rejects that";
  if (std::ranges::count(trial.record.remarks, remark) == 0) trial.record.remarks.push_back(remark);
}

void require_losses_not_negative(Trial& trial, const Call& call, const Tensor& losses) {
  for (Index b = 0; b < losses.size(); ++b) {
    if (std::isnan(trial.subject.expected().at(names::loss).get(b))) continue;
    const double loss = losses.get(b);
    require_not_negative(trial, call, fmt::format("loss[{}]", b), loss,
                         !(loss < -allowed_in(trial, names::loss).get(b)));
  }
}

void require_zero_padding(Trial& trial, const Call& call, const ArraySpec& array, const Tensor& values) {
  const Tensor& allowed = allowed_in(trial, array.name);
  std::vector<double> padding;
  std::optional<Index> wrong;
  for_each_padding(trial.problem, array, [&](Index first, Index count) {
    const double limit = allowed.get(first);
    if (wrong || std::isnan(limit)) return;
    padding.resize(count);
    values.read(first, padding);
    const auto found = std::ranges::find_if(padding, [&](double value) { return !(std::abs(value) <= limit); });
    if (found != padding.end()) wrong = first + (found - padding.begin());
  });
  if (!wrong) return;
  trial.flag(call, FindingKind::nonzero_padding,
             fmt::format("{}{} lies in padding, and is {:.9g}", array.name, to_string(unravel(*wrong, values.shape())),
                         values.get(*wrong)),
             {.arrays = {array.name}});
}

void require_zero_row_sums(Trial& trial, const Call& call, const std::string& name, const Tensor& gradient) {
  const Tensor& allowed = allowed_in(trial, name);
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
    trial.flag(call, FindingKind::nonzero_row_sum,
               fmt::format("{}{} sums to {:.9g}, but a softmax's gradient sums to 0", name, to_string(place),
                           static_cast<double>(sum)),
               {.arrays = {name}});
    return;
  }
}

/// A gradient element is grad_loss times the difference of two terms, each from 0 to the number of times that a path
/// can use its row.
double largest_gradient(const Problem& problem, const std::string& name, Index b) {
  double size = 1 + problem.options.fastemit_lambda;
  const OpSpec& op = spec(problem.op);
  const ArraySpec& gradient = *op.find(name);
  const bool spans_positions =
      op.lattice.has_row_per_node && !gradient.has(Axis::positions) && !gradient.has(Axis::width);
  if (spans_positions) size *= static_cast<double>(problem.symbols(b) + 1);
  if (!gradient.has(Axis::frames)) size *= static_cast<double>(problem.frames(b) + 1);
  if (problem.options.clamp > 0) size = std::min(size, problem.options.clamp);
  return size * std::abs(problem.grad_loss(b));
}

/// This can fail even where no accuracy can be asked for.
void require_possible(Trial& trial, const Call& call, const std::string& name, const Tensor& gradient, double slack) {
  for (Index b = 0; b < gradient.shape()[0]; ++b) {
    if (std::isnan(trial.subject.expected().at(names::loss).get(b))) continue;
    const double largest = largest_gradient(trial.problem, name, b);
    const double limit = (1 + slack) * largest + facts(trial.problem.dtype()).smallest;
    const std::vector<double> values = slice_of(gradient, b);
    const auto found = std::ranges::find_if(values, [&](double value) { return std::abs(value) > limit; });
    if (found == values.end()) continue;
    const Index at = b * std::ssize(values) + (found - values.begin());
    std::string message = fmt::format("{}{} is {:.9g}, and no right one exceeds {:.9g} in size", name,
                                      to_string(unravel(at, gradient.shape())), *found, largest);
    if (std::abs(*found - trial.subject.expected().at(name).get(at)) <= allowed_in(trial, name).get(at))
      message += ". Rounding in a log-space lattice this long can do that, so the cure may be more precision";
    trial.flag(call, FindingKind::impossible_gradient, message, {.arrays = {name}});
    return;
  }
}

/// By what share a gradient may leave its range; nothing if by any. Correct float32 code leaves it on our generated
/// long problems, but a user whose training does that has a fault.
std::optional<double> range_slack(const Trial& trial) {
  constexpr double strict_roundings = 16;
  if (is_strict(trial) && !spec(trial.problem.op).lattice.has_row_per_node) {
    const double rounding = strict_roundings * facts(trial.problem.dtype()).unit_roundoff;
    return trial.settings.own_data ? std::min(rounding, largest_passing_share) : rounding;
  }
  return trial.settings.own_data ? std::optional(largest_passing_share) : std::nullopt;
}

/// The range that an output's values can take.
void check_range(Trial& trial, const Call& call, const ArraySpec& array, const Tensor& values) {
  const Problem& problem = trial.problem;
  if (array.role == Role::loss && problem.keeps(Law::not_negative)) require_losses_not_negative(trial, call, values);
  if (array.role != Role::gradient || problem.is_shared(array)) return;
  if (const auto slack = range_slack(trial)) require_possible(trial, call, array.name, values, *slack);
}

/// The zeros that it must have: in its padding, and as the sums of its rows.
void check_zeros(Trial& trial, const Call& call, const ArraySpec& array, const Tensor& values) {
  const Problem& problem = trial.problem;
  if (array.role != Role::gradient && array.role != Role::occupancy) return;
  if (!problem.is_shared(array)) require_zero_padding(trial, call, array, values);
  if (array.role == Role::gradient && problem.keeps(Law::zero_row_sums))
    require_zero_row_sums(trial, call, array.name, values);
}

}  // namespace

void check_invariants(Trial& trial) {
  const std::optional<Call> call = trial.plain_call();
  if (!call) return;
  // Nearly any wrong output lacks its zeros, and the finding on its accuracy already says where it is wrong.
  const auto was_reported = [&](const std::string& name) {
    return trial.was_reported(trial.subject) && trial.baseline_errors && trial.baseline_errors->contains(name) &&
           trial.baseline_errors->at(name).count_over > 0;
  };
  for (const auto& [name, values] : call->outputs()) {
    const ArraySpec& array = *spec(trial.problem.op).find(name);
    check_range(trial, *call, array, values);
    if (!was_reported(name)) check_zeros(trial, *call, array, values);
  }
  const auto& reduced = call->outcome.reduced_loss;
  if (reduced && trial.problem.keeps(Law::not_negative)) {
    const bool within_budget = compare(trial.subject, *reduced, trial.settings.tolerance).count_over == 0;
    require_not_negative(trial, *call, "the loss", reduced->value.get(0), within_budget);
  }
}

}  // namespace losscheck
