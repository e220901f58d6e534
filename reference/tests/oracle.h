#pragma once

#include "cases/problem.h"

namespace losscheck::reference {

/// Each loss straight from its definition, in 200-bit log space. Gradients and occupancies come from automatic
/// differentiation, so the oracle holds no gradient formula. Returns the outputs in double.
/// With `list_paths` it adds up every path one by one, in place of the recursion.
[[nodiscard]] Arrays oracle(const Problem& problem, bool list_paths = false);

}  // namespace losscheck::reference
