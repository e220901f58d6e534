#pragma once

#include "harness/checks/trial.h"

namespace losscheck {

/// Diagnoses a finding that has wrong values, calling the candidate again where that helps. If it throws, the finding
/// is as it was.
void investigate(Trial& trial, Flagged& found);

}  // namespace losscheck
