#include <fmt/format.h>

#include "harness/checks/checks.h"

namespace losscheck {

bool check_repeatability(Trial& trial) {
  const Arrays& first = trial.baseline().outputs();
  const auto rerun = [&](const std::string& label) {
    if (const auto run = trial.call(label, trial.subject)) trial.require_same_bits(*run, first);
  };
  for (int run = 2; run <= trial.settings.runs; ++run) rerun(fmt::format("run {}", run));

  if (trial.is_small()) {
    // A cache keyed on the shapes spoils this call; a workspace that is not cleared spoils the next.
    Subject& decoy = other_lengths(trial.subject);
    const auto run = trial.call("the same shapes with other lengths", decoy);
    if (run && decoy.is_ordinary()) trial.require_accurate(*run);
    rerun("again, after a problem with other lengths");
  }

  const Candidate::Traits& traits = trial.candidate.traits();
  if (!trial.settings.fresh_process || traits.attached) return trial.settings.runs > 1 || trial.is_small();
  const Conditions conditions = trial.scheduled({});
  const Outcome outcome = make_worker_candidate(traits.spec, trial.settings.placement)->run(trial.problem, conditions);
  const Run run = trial.record("in a fresh process", trial.problem, &trial.subject, conditions, outcome);
  trial.require_answer(run);
  trial.require_same_bits(run, first);
  return true;
}

}  // namespace losscheck
