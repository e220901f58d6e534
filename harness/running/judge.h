#pragma once

#include "cases/generate/catalogue.h"
#include "harness/checks/checks.h"
#include "reports/record.h"

namespace losscheck {

struct Judgement {
  TrialRecord record;  ///< Without its origin and its divergences, which are left to the caller.
  std::vector<Finding> findings;
  std::optional<Finding> printed;  ///< A notice, and no divergence.
};

struct CheckChoice {
  std::vector<std::string> only{};  ///< Empty for the default ones.
  std::vector<std::string> without{};
  Effort effort = Effort::by_size;  ///< It counts only where `only` is empty.
};

/// Runs the chosen checks, and gives the verdict. It does not throw: a failure of the machine cuts
/// the trial short, and keeps what was found before it.
[[nodiscard]] Judgement judge(Trial& trial, const CheckChoice& checks, bool with_diagnosis = true);

/// `asked`, or else strict if that is promised, by the candidate or for it, and standard if not.
[[nodiscard]] Tolerance tolerance_for(const Candidate& candidate, const Promises& promised, const Contract& contract,
                                      const std::optional<Tolerance>& asked);

}  // namespace losscheck
