#include "harness/checks/checks.h"

namespace losscheck {

void check_repeatability(Trial& trial) {
  const Arrays& first = trial.baseline().outputs();
  const auto rerun = [&](const char* label) {
    if (const auto call = trial.call({"rerun", label}, trial.subject)) trial.require_same_bits(*call, first);
  };
  rerun("again");
  if (trial.affords(small_cost)) {
    // A cache keyed on the shapes spoils this call; a workspace that is not cleared spoils the next.
    call_with_other_lengths(trial);
    rerun("again, after a problem with other lengths");
  }

  // Bits that change within a process would change between processes too.
  const bool has_varied = std::ranges::any_of(
      trial.flagged, [](const Flagged& found) { return found.finding.kind == FindingKind::different_bits; });
  if (!trial.settings.fresh_process || !trial.is_first_round() || !trial.settings.start_anew || has_varied) return;
  const Call call = trial.attempt_in_fresh_process({fresh_process_call, "in a fresh process"});
  if (trial.require_answer(call)) trial.require_same_bits(call, first);
}

}  // namespace losscheck
