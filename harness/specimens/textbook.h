#pragma once

#include "cases/problem.h"

namespace losscheck {

/// A fault inside the recursion itself, which no change to the inputs or outputs can imitate.
enum class Quirk {
  none,
  softmax_first_block,  ///< The normaliser sums only 1,024 classes.
  probability_floor,    ///< No probability is below the smallest normal number.
  coarse_log_add,       ///< log(1 + exp(-d)) counts as 0 from d = 5 on.
  skips_repeats,        ///< CTC may go straight from a label to an equal one.
  beta_misses_end,      ///< CTC's beta starts from the final blank alone.
  counts_first_block,   ///< Positions from 1,024 on get no occupancy.
  counts_overwrite,     ///< Equal labels overwrite each other's occupancy.
  delay_from_padding,   ///< The delay penalty is centred on the padded length.
};

/// Every loss as most libraries compute it: in log space, in the problem's working dtype, one term after the other.
/// With `stages` it also returns its scores, alpha and beta.
[[nodiscard]] Arrays textbook(const Problem& problem, Quirk quirk, bool stages);

}  // namespace losscheck
