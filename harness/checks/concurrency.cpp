#include "harness/checks/checks.h"

namespace losscheck {

void check_concurrency(Trial& trial) {
  // The threads get different problems: if all wrote the same values, shared scratch memory would not show.
  const Call& first = trial.baseline();
  const std::optional<Call> other = call_with_other_lengths(trial);
  const Call& second = other && other->subject->has_finite_losses() ? *other : first;

  const Step step{threads_call, "thread", Pattern{PatternId::only_beside_other_threads}};
  std::vector<Subject*> subjects{first.subject, second.subject, first.subject, second.subject};
  // One thread still has a stream of its own.
  if (trial.assumes(Assumption::single_thread)) subjects.resize(1);
  for (const Call& call : trial.attempt_together(step, subjects, {.side_stream = true})) {
    const Call& alone = call.subject == first.subject ? first : second;
    if (trial.require_answer(call)) trial.require_unchanged(call, *alone.subject, alone.outputs());
  }

  if (!trial.is_promised(Promise::graph_capture) || trial.candidate.traits().device == "cpu") return;
  if (const auto call =
          trial.call({"graph", "captured in a CUDA graph", step.circumstance}, trial.subject, {.graph = true}))
    trial.require_unchanged(*call, trial.subject, first.outputs());
}

}  // namespace losscheck
