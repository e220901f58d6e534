#pragma once

#include "reference/reference.h"

/// Where masks are too deep for a gradient. The limit is the same for the reference and our kernels, in every dtype.
///
/// A sequence is *unresolved* if the logarithm of its total weight is past the limit in size, or its highest arc score
/// times T + U is. So is a simple loss with a normaliser that sums two different masks past 2^65.
///
/// Its loss is still right. Its gradient and occupancies are NaN outside the padding, and `Answer::unresolved` is set.
/// With `am_only_scale`, all of `grad_lm` is NaN. An observer sees one arc, which holds the whole loss.
/// Our kernels give the same, except that a loss which overflows the working dtype counts as infeasible.
namespace losscheck::reference {

constexpr double deepest_resolved_score = 0x1p58;

/// True if a NaN gradient is a right answer for this sequence, whose `cost` is the sum of occupancy * |score|.
/// Near the limit, rounding decides; so this holds from half of it on.
[[nodiscard]] inline bool may_be_unresolved(const Answer& answer, Index sequence, double cost) {
  return answer.unresolved[sequence] != 0 || cost > deepest_resolved_score / 2;
}

}  // namespace losscheck::reference
