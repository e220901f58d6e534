#pragma once

#include "harness/candidates/candidate.h"

/// Calls a candidate under its contract: the problem is put in the form that it takes, and the answer back in ours.
namespace losscheck {

[[nodiscard]] Outcome run_under(const Contract& contract, Candidate& candidate, const Problem& problem,
                                Conditions conditions);
[[nodiscard]] std::vector<Outcome> run_together_under(const Contract& contract, Candidate& candidate,
                                                      const std::vector<Problem>& problems, Conditions conditions);
/// The conversion is not timed.
[[nodiscard]] Timing time_under(const Contract& contract, Candidate& candidate, const Problem& problem, double seconds);

}  // namespace losscheck
