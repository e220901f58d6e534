#include <algorithm>

#include "cases/ops/common.h"

namespace losscheck::ops {
namespace {

/// Each symbol takes at least the shortest duration, and the last blank at least that, and at least one frame.
Index fewest_tdt_frames(const Problem& problem, Index sequence) {
  const Index shortest = problem.durations().front();
  return problem.symbols(sequence) * shortest + std::max<Index>(shortest, 1);
}

std::string tdt_obstacle(const Problem& /*problem*/, Index /*sequence*/) {
  return "no sum of durations lands on the last frame, or every path needs a masked class";
}

void require_ascending(const Problem& problem) {
  Index lowest = 0;
  const std::vector<Index> values = problem.durations();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] < lowest || values[i] > longest_axis) {
      refuse("durations[", i, "] is ", values[i], "; expected ", lowest, " to ", longest_axis,
             " (durations are distinct and ascending)");
    }
    lowest = values[i] + 1;
  }
}

}  // namespace

OpSpec tdt() {
  const ArraySpec logits = real(names::logits, {batch, frames, positions, classes_and_durations});
  ArraySpec jumps = integers(names::durations, {durations});
  jumps.usual_values = {0, 1, 2, 4};
  jumps.fuzz_values = {{0, 1, 2, 3, 4}, {1}, {0}, {0, 1}, {1, 2}, {0, 2, 7}, {3, 50}};
  jumps.crossed_values = {{1, 2, 3}, {0, 1}, {0, 1, 3, 7, 40}};
  return loss({.op = Op::tdt,
               .name = "tdt",
               .inputs = {logits, jumps},
               .outputs = {gradient(names::grad, logits)},
               .options = {"sigma"},
               .lattice = {.fewest_frames = fewest_tdt_frames, .other_obstacle = tdt_obstacle},
               .validate_values = require_ascending});
}

}  // namespace losscheck::ops
