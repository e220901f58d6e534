#pragma once

#include "harness/candidates/candidate.h"
#include "harness/specimens/faults.h"

namespace losscheck {

/// The textbook implementation, with `fault` seeded in it unless that is null.
[[nodiscard]] std::unique_ptr<Candidate> make_specimen(const Fault* fault);

}  // namespace losscheck
