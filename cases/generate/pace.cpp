#include "cases/generate/pace.h"

#include <algorithm>

#include "cases/generate/sequences.h"

namespace losscheck {
namespace {

/// Asks the op's descriptor about a problem that has nothing but a target.
Index frames_for_target(const Recipe& recipe, const std::vector<double>& labels) {
  const OpSpec& op = spec(recipe.op);
  Problem probe{recipe.op, recipe.options, {}};
  probe.inputs[names::targets] = Tensor::of(Dtype::int32, {1, std::ssize(labels)}, labels);
  probe.inputs[names::target_lengths] = Tensor::of(Dtype::int32, {1}, {static_cast<double>(labels.size())});
  if (const ArraySpec* array = op.input_with(Axis::durations))
    probe.inputs[array->name] = shared_integers(recipe, *array);
  return op.lattice.fewest_frames(probe, 0);
}

}  // namespace

Pace::Pace(const Recipe& recipe) {
  const OpSpec& op = spec(recipe.op);
  const Sizes sizes = recipe.problem_sizes();
  if (sizes.width > 0) per_frame_ = std::max<Index>(sizes.width - 1, 1);
  // An empty list of durations is refused once the problem is made.
  const bool lacks_durations = op.input_with(Axis::durations) != nullptr && sizes.durations == 0;
  if (op.lattice.fewest_frames == nullptr || lacks_durations) return;
  for_one_ = frames_for_target(recipe, {0});
  for_next_ = frames_for_target(recipe, {0, 1}) - for_one_;
  for_repeat_ = frames_for_target(recipe, {0, 0}) - for_one_;
}

std::vector<Index> Pace::earliest_frames(const std::vector<Index>& labels) const {
  std::vector<Index> frames(labels.size());
  for (Index u = 1; u < std::ssize(labels); ++u) {
    frames[u] = frames[u - 1] + (labels[u] == labels[u - 1] ? for_repeat_ : for_next_);
    if (per_frame_ > 0) frames[u] = std::max(frames[u], u / per_frame_);
  }
  return frames;
}

Index Pace::fewest_frames(const std::vector<Index>& labels) const {
  return labels.empty() ? 1 : earliest_frames(labels).back() + for_one_;
}

}  // namespace losscheck
