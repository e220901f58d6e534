#pragma once

#include "harness/checks/checks.h"
#include "reports/record.h"

namespace losscheck {

struct Judgement {
  TrialRecord record;
  /// Each with its check. A finding of the kind "printed" is a notice, and no divergence.
  std::vector<std::pair<std::string, Finding>> findings;
};

/// Runs the named checks, or the default ones, and gives the verdict. It leaves the record's origin to the caller.
[[nodiscard]] Judgement judge(Trial& trial, const std::vector<std::string>& checks, bool with_diagnosis = true);

/// `asked`, or else strict for our own code and standard for others.
[[nodiscard]] Tolerance tolerance_for(const Candidate& candidate, const std::optional<Tolerance>& asked);

/// Copies the largest errors into a record.
void note_errors(TrialRecord& record, const Errors& errors);

}  // namespace losscheck
