#include <fmt/format.h>

#include <cmath>

#include "harness/checks/checks.h"

namespace losscheck {
namespace {

/// Sets `count` elements of one input, from `first` on, to `value`, `value` + 1 and so on.
struct Mutation {
  std::string array;
  Index sequence;
  Index first;
  Index value;
  Index count = 1;
};

std::vector<Mutation> mutations(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  std::vector<Mutation> all;
  for (Index b = 0; spec(problem.op).is_loss() && b < sizes.batch; ++b) {
    if (problem.symbols(b) == 0) continue;
    for (const Index label : {sizes.classes, Index{-1}, problem.options.blank})
      all.push_back({"targets", b, b * sizes.symbols + problem.symbols(b) - 1, label});
    break;
  }
  // The first sequence, whose neighbour's memory lies just past its own.
  if (problem.op != Op::prune_gather) {
    all.insert(all.end(), {{"input_lengths", 0, 0, sizes.frames + 1},
                           {"input_lengths", 0, 0, -1},
                           {"target_lengths", 0, 0, sizes.symbols + 1},
                           {"target_lengths", 0, 0, -1}});
  }
  if (problem.inputs.contains("ranges") && problem.frames(0) > 0) {
    const Index last_frame = (problem.frames(0) - 1) * sizes.width;
    all.push_back({"ranges", 0, last_frame, sizes.symbols + 3, sizes.width});
    all.push_back({"ranges", 0, last_frame, -1, sizes.width});
    if (sizes.width > 1) all.push_back({"ranges", 0, 1, problem.window_start(0, 0)});
  }
  if (sizes.durations > 0) all.push_back({"durations", 0, 0, -1});
  return all;
}

}  // namespace

bool check_bad_input(Trial& trial) {
  if (trial.problem.sizes().batch == 0) return false;
  bool tried = false;
  for (const Mutation& mutation : mutations(trial.problem)) {
    Problem bad = trial.problem;
    Tensor& array = bad.inputs[mutation.array] = bad[mutation.array].clone();
    for (Index i = 0; i < mutation.count; ++i) array.set(mutation.first + i, static_cast<double>(mutation.value + i));
    Outcome outcome = trial.candidate.run(bad, trial.scheduled({}));
    if (outcome.kind == Outcome::Kind::unsupported) continue;
    tried = true;

    const std::string label = fmt::format("{}{} set to {}", mutation.array,
                                          to_string(unravel(mutation.first, array.shape())), mutation.value);
    const Run run = trial.record(label, bad, nullptr, {}, std::move(outcome));
    const auto loss = run.outputs().find("loss");
    const bool has_loss = loss != run.outputs().end() && loss->second.size() > mutation.sequence;
    const bool flagged = has_loss && std::isnan(loss->second.get(mutation.sequence));
    const bool refused = run.outcome.kind == Outcome::Kind::error;
    if (!refused && run.outcome.kind != Outcome::Kind::computed) trial.require_answer(run);
    // Our kernels set a status, and promise a NaN loss with it.
    if (flagged || (refused && !has_loss)) continue;
    trial.diverge(run, "accepted_bad_input",
                  has_loss ? fmt::format("it gave no error, and a loss of {:.9g}", loss->second.get(mutation.sequence))
                           : "it gave no error");
  }
  return tried;
}

}  // namespace losscheck
