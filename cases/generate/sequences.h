#pragma once

#include "cases/generate/recipe.h"

namespace losscheck {

/// Each part of a problem has its own random numbers, so that a change to one leaves the others as they are.
enum Stream : std::uint32_t {
  lengths_stream,
  labels_stream,
  alignment_stream,
  windows_stream,
  weights_stream,
  first_array_stream
};

/// Integers that the whole batch shares: as the recipe gives them, or the op's usual ones.
[[nodiscard]] Tensor shared_integers(const Recipe& recipe, const ArraySpec& array);

/// The arrays that the recipe gives; and targets, lengths, durations and weights where it does not.
[[nodiscard]] Arrays draw_sequences(const Recipe& recipe, std::uint64_t seed);

}  // namespace losscheck
