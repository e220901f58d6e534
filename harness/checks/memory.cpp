#include "harness/checks/checks.h"

namespace losscheck {

// Two poisons, since fmax swallows a NaN, and multiplying by zero swallows a huge value.
bool check_memory(Trial& trial) {
  bool tried = false;
  for (const auto& [poison, label] : {std::pair(nan_poison, "on memory filled with NaN"),
                                      std::pair(huge_poison, "on memory filled with a huge value")}) {
    const auto run = trial.call(label, trial.subject, {.poison = poison});
    if (run) trial.require_unchanged(*run, trial.baseline().outputs());
    tried |= run.has_value();
  }
  return tried;
}

}  // namespace losscheck
