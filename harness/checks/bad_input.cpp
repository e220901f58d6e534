#include <fmt/format.h>

#include <cmath>

#include "harness/checks/checks.h"

namespace losscheck {
namespace {

/// Sets `count` elements of one input, from `first` on, to `value`, `value` + 1 and so on.
struct Mutation {
  std::string call;
  std::string array;
  Index sequence;
  Index first;
  Index value;
  Index count = 1;
};

/// Spoils the last label of the first sequence that has one.
void add_bad_labels(const Problem& problem, std::vector<Mutation>& all) {
  const Sizes sizes = problem.sizes();
  const Blanks blanks = problem.blanks();
  for (Index b = 0; b < sizes.batch; ++b) {
    if (problem.symbols(b) == 0) continue;
    const Index last = b * sizes.symbols + problem.symbols(b) - 1;
    all.push_back({"label_too_large", names::targets, b, last, sizes.classes});
    all.push_back({"label_huge", names::targets, b, last, longest_axis});
    all.push_back({"label_negative", names::targets, b, last, -1});
    all.push_back({"label_is_blank", names::targets, b, last, blanks.last});
    if (blanks.count > 1) all.push_back({"label_is_other_blank", names::targets, b, last, blanks.first()});
    return;
  }
}

std::vector<Mutation> mutations(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  std::vector<Mutation> all;
  if (spec(problem.op).is_loss()) add_bad_labels(problem, all);
  // The first sequence, whose neighbour's memory lies just past its own.
  if (problem.has_lengths()) {
    all.insert(all.end(), {{"frames_too_many", names::input_lengths, 0, 0, sizes.frames + 1},
                           {"frames_negative", names::input_lengths, 0, 0, -1},
                           {"symbols_too_many", names::target_lengths, 0, 0, sizes.symbols + 1},
                           {"symbols_negative", names::target_lengths, 0, 0, -1}});
  }
  if (problem.has_windows() && problem.frames(0) > 0) {
    const Index last_frame = (problem.frames(0) - 1) * sizes.width;
    all.push_back({"range_too_high", names::ranges, 0, last_frame, sizes.symbols + 3, sizes.width});
    all.push_back({"range_negative", names::ranges, 0, last_frame, -1, sizes.width});
    if (sizes.width > 1) all.push_back({"range_not_consecutive", names::ranges, 0, 1, problem.window_start(0, 0)});
    const Index past_window = problem.window_start(0, 0) + sizes.width;
    if (sizes.width > 1 && past_window <= sizes.symbols)
      all.push_back({"range_skips", names::ranges, 0, sizes.width - 1, past_window});
  }
  if (const ArraySpec* array = spec(problem.op).input_with(Axis::durations))
    all.push_back({"duration_negative", array->name, 0, 0, -1});
  return all;
}

void try_mutation(Trial& trial, const Mutation& mutation) {
  Problem bad = trial.problem;
  Tensor& array = bad.inputs[mutation.array] = bad[mutation.array].clone();
  for (Index i = 0; i < mutation.count; ++i) array.set(mutation.first + i, static_cast<double>(mutation.value + i));
  const Step step{
      mutation.call,
      fmt::format("{}{} set to {}", mutation.array, to_string(unravel(mutation.first, array.shape())), mutation.value),
      Pattern{PatternId::accepts_bad, {mutation.array}}};
  const std::optional<Call> call = trial.attempt(step, bad, nullptr, {});
  if (!call) return;
  const bool refused = call->outcome.kind == Outcome::Kind::error;
  if (!refused && call->outcome.kind != Outcome::Kind::computed) {
    trial.require_answer(*call);
    return;
  }

  const auto flag = [&](const std::string& message) {
    trial.flag(*call, FindingKind::accepted_bad_input, message, {}, {}, step.circumstance);
  };
  const auto loss = call->outputs().find(names::loss);
  if (loss == call->outputs().end() || loss->second.size() <= mutation.sequence) {
    if (!refused) flag("it gave no error");
    return;
  }
  // Our kernels set a status, and promise a NaN loss with it.
  const double value = loss->second.get(mutation.sequence);
  if (!std::isnan(value)) flag(fmt::format("it gave no error, and a loss of {:.9g}", value));
  const auto earlier = trial.baseline().outputs().find(names::loss);
  if (refused || earlier->second.size() != loss->second.size()) return;
  const Tensor& allowed = trial.subject.budget(trial.settings.tolerance).allowed.at(names::loss);
  for (Index b = 0; b < loss->second.size(); ++b) {
    const double other = loss->second.get(b);
    if (b == mutation.sequence || !(std::abs(other - earlier->second.get(b)) > 2 * allowed.get(b))) continue;
    flag(fmt::format("it gave no error, and the loss of sequence {} changed to {:.9g}", b, other));
    return;
  }
}

}  // namespace

void check_bad_input(Trial& trial) {
  for (const Mutation& mutation : mutations(trial.problem)) try_mutation(trial, mutation);
}

}  // namespace losscheck
