#pragma once

#include <functional>

#include "cases/problem.h"

namespace losscheck {

/// A problem that still `fails`, and from which no single step leads to a smaller one that does: fewer sequences,
/// frames, symbols, classes and options, then plainer values. `fails` is only ever given valid problems.
[[nodiscard]] Problem shrink(Problem problem, const std::function<bool(const Problem&)>& fails);

}  // namespace losscheck
