#pragma once

#include <functional>

#include "cases/problem.h"

/// New problems from old ones. None of these changes its argument.
namespace losscheck {

/// Every array in the dtype that a candidate takes it in.
[[nodiscard]] Problem with_dtype(Problem problem, Dtype dtype);

/// The rows `sequences` of each array that has a batch axis, in that order.
[[nodiscard]] Arrays select_sequences(Op op, const Arrays& arrays, const std::vector<Index>& sequences);
[[nodiscard]] Problem select_sequences(Problem problem, const std::vector<Index>& sequences);

/// Each array cut to `sizes`, or grown with zeros.
[[nodiscard]] Arrays resize(Op op, const Arrays& arrays, const Sizes& sizes);
/// The same sequences with T and U set to these sizes, which must hold them.
[[nodiscard]] Problem with_padded_sizes(Problem problem, Index frames, Index symbols);
/// The same sequences with the least padding.
[[nodiscard]] Problem trimmed(const Problem& problem);

/// True if `trimmed` would cut something off, and change no answer.
[[nodiscard]] bool has_spare_padding(const Problem& problem);

/// Calls `visit(first, count)` for each run of elements of `array` that lies past its sequence's lengths.
void for_each_padding(const Problem& problem, const ArraySpec& array, const std::function<void(Index, Index)>& visit);
/// For each element of `array`, whether it lies in such a run.
[[nodiscard]] std::vector<bool> padding_mask(const Problem& problem, const ArraySpec& array);
/// The padding of real inputs set to `real`, and that of `targets` to `label`. Padding that counts is kept.
[[nodiscard]] Problem with_padding_values(Problem problem, double real, Index label);

enum class Region { sequences, padding };
/// Whether a real input has NaN or an infinity there.
[[nodiscard]] bool has_non_finite(const Problem& problem, Region region);
/// There, -inf becomes a mask that any dtype holds, and NaN and +inf become 0.
[[nodiscard]] Problem with_finite_values(Problem problem, Region region);

/// Ranges [B, T, width] from the first position of each window.
[[nodiscard]] Tensor ranges_from_starts(const std::vector<Index>& starts, Index batch, Index frames, Index width);

}  // namespace losscheck
