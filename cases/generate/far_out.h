#pragma once

#include "cases/generate/catalogue.h"

/// Cases that go past a limit, for whichever axes an op has.
namespace losscheck {

/// One axis or product at a time, judged on one call. Their cost decides between the quick and the full suite.
[[nodiscard]] std::vector<Case> far_out_cases(const OpSpec& op);
/// Large ragged problems that get every check.
[[nodiscard]] std::vector<Case> all_checks_cases(const OpSpec& op);
/// A single path whose score is below any finite stand-in for log 0.
[[nodiscard]] std::vector<Case> huge_loss_cases(const OpSpec& op);

}  // namespace losscheck
