#pragma once

#include "harness/candidates/candidate.h"
#include "harness/candidates/placement.h"
#include "harness/candidates/spec.h"

/// From a SPEC to its candidate.
namespace losscheck {

/// Foreign code gets a worker process.
[[nodiscard]] std::unique_ptr<Candidate> make_candidate(const CandidateSpec& spec, const Placement& placement);
/// A built-in candidate or a plug-in, in this process.
[[nodiscard]] std::unique_ptr<Candidate> make_local_candidate(const CandidateSpec& spec, const std::string& device);
/// Makes the candidate in a new process each time. It is null for one that cannot be started anew.
[[nodiscard]] Starter starter_of(const CandidateSpec& spec, const Placement& placement);

/// Each SPEC with a description.
[[nodiscard]] std::vector<std::pair<std::string, std::string>> candidate_list();

}  // namespace losscheck
