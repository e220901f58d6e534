#include <fmt/format.h>

#include "harness/checks/checks.h"

namespace losscheck {

bool check_concurrency(Trial& trial) {
  // The threads get different problems: if all wrote the same values, shared scratch memory would not show.
  Subject& other = other_lengths(trial.subject);
  const auto other_alone = other.is_ordinary() ? trial.call("another problem, alone", other) : std::nullopt;
  const Run& first = trial.baseline();
  const Run& second = other_alone ? *other_alone : first;
  const std::array alone{&first, &second, &first, &second};

  std::vector<Problem> problems;
  problems.reserve(alone.size());
  for (const Run* run : alone) problems.push_back(run->episode.problem);
  const Conditions conditions = trial.scheduled({.side_stream = true});
  std::vector<Outcome> outcomes = trial.candidate.run_together(problems, conditions);
  if (outcomes[0].kind == Outcome::Kind::unsupported) return false;
  for (std::size_t i = 0; i < alone.size(); ++i) {
    const Run run = trial.record(fmt::format("thread {} of {} at once", i + 1, alone.size()), problems[i],
                                 alone[i]->subject, conditions, std::move(outcomes[i]));
    trial.require_answer(run);
    trial.require_unchanged(run, alone[i]->outputs());
  }

  if (!trial.is_ours() || trial.candidate.traits().device == "cpu") return true;
  if (const auto run = trial.call("captured in a CUDA graph", trial.subject, {.graph = true}))
    trial.require_unchanged(*run, first.outputs());
  return true;
}

}  // namespace losscheck
