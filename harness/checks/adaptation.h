#pragma once

#include "harness/judging/subject.h"
#include "reports/contract.h"

/// The parts of a contract that change the problem itself, and so its right answer.
namespace losscheck {

/// The nearest problem that the contract allows. That is the one given if it needs no change, or if none would help.
[[nodiscard]] Subject& adapted(Subject& subject, const Contract& contract);

/// True if `feasible` excludes the problem. An infeasible sequence is what `zero_infinity` is for, so it stays there.
[[nodiscard]] bool breaks_feasible(const Subject& subject);

}  // namespace losscheck
