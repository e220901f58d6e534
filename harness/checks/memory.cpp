#include "harness/checks/checks.h"

namespace losscheck {

// Two poisons, since fmax swallows a NaN, and multiplying by zero swallows a huge value.
void check_memory(Trial& trial) {
  const Pattern circumstance{PatternId::depends_on_memory};
  for (const auto& [poison, step] :
       {std::pair(nan_poison, Step{"nan_memory", "on memory filled with NaN", circumstance}),
        std::pair(huge_poison, Step{"huge_memory", "on memory filled with a huge value", circumstance})}) {
    if (const auto call = trial.call(step, trial.subject, {.poison = poison}))
      trial.require_unchanged(*call, trial.subject, trial.baseline().outputs());
  }
}

}  // namespace losscheck
