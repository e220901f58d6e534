#pragma once

#include <functional>
#include <span>

#include "cases/problem.h"

/// Changes to a problem, for experiments and for shrinking. Each leaves as much as it can of the rest. The result may
/// be invalid.
namespace losscheck {

[[nodiscard]] std::vector<Index> span_of(Index first, Index count);

/// Windows that climb evenly from the first position to the last.
[[nodiscard]] Tensor even_windows(const Problem& problem, const Sizes& sizes);

struct OwnLengths {
  Index frames;
  Index symbols;
};
/// Each sequence gets the lengths that `change` makes of its own. It is cut, or goes on from its start again. The
/// arrays grow where they must, and shrink to `least_padded` where they can.
[[nodiscard]] Problem with_lengths(const Problem& problem, const std::function<OwnLengths(OwnLengths)>& change,
                                   OwnLengths least_padded);
/// The same, in arrays that do not shrink.
[[nodiscard]] Problem with_lengths(const Problem& problem, const std::function<OwnLengths(OwnLengths)>& change);

/// Class v is the one that was `order[v]`, or a new one if that is negative. Labels that are left out wrap round.
[[nodiscard]] Problem with_class_order(Problem problem, const std::vector<Index>& order);
/// Keeps the blank, then the labels, then other classes, as far as they fit. A blank that is last stays last.
[[nodiscard]] Problem with_classes(const Problem& problem, Index classes);

/// For `batch`, `frames`, `symbols`, `classes`, `width` and `durations`: the padded size, and the problem with another.
/// A ragged batch stays ragged.
[[nodiscard]] Index size_along(const Problem& problem, Axis axis);
[[nodiscard]] Problem with_size(const Problem& problem, Axis axis, Index size);

/// Calls `visit` on each row of the real inputs that lies outside the padding, with its sequence.
void for_each_row(const Problem& problem, const std::function<void(Index, std::span<const double>)>& visit);
/// `change` gets each such row. The padding stays.
[[nodiscard]] Problem with_values(Problem problem, const std::function<void(std::span<double>)>& change);
/// Each finite value becomes `kept` times itself, plus seeded noise of this size.
[[nodiscard]] Problem with_noise(const Problem& problem, double kept, double size);

}  // namespace losscheck
