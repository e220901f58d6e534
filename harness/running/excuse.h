#pragma once

#include "harness/checks/trial.h"

namespace losscheck {

/// The fewest further assumptions under which the finding goes away; none if there are none. It finds them by running
/// the finding's check again. `subject` and `settings` are those that the trial was given.
[[nodiscard]] Assumptions find_excuse(Subject& subject, Candidate& candidate, TrialSettings settings,
                                      const Finding& finding);

/// For a candidate that gets ordinary problems of an op wrong: the fewest further forms under which it gets one right.
[[nodiscard]] Forms find_missing_forms(Candidate& candidate, const Contract& contract, Op op, Dtype dtype);

}  // namespace losscheck
