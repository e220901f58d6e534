#include "cases/problem.h"

#include <algorithm>

namespace losscheck {

Sizes Problem::sizes() const {
  Sizes sizes;
  if (op == Op::tdt) sizes.durations = inputs.at("durations").size();
  // Backwards, so that the first input has the last word and an error names the array that disagrees with it.
  for (auto array = spec(op).inputs.rbegin(); array != spec(op).inputs.rend(); ++array) {
    const auto found = inputs.find(array->name);
    for (std::size_t axis = 0; found != inputs.end() && axis < array->axes.size(); ++axis) {
      const Index size = found->second.shape()[axis];
      switch (array->axes[axis]) {
        case 'B': sizes.batch = size; break;
        case 'T': sizes.frames = size; break;
        case 'U': sizes.symbols = size; break;
        case 'P': sizes.symbols = size - 1; break;
        case 'V': sizes.classes = size; break;
        case 'W': sizes.classes = size - sizes.durations; break;
        case 'R': sizes.width = size; break;
        default: break;
      }
    }
  }
  if (op == Op::prune_ranges) sizes.width = pruning_width(*this);
  return sizes;
}

Index Problem::frames(Index sequence) const {
  return op == Op::prune_gather ? inputs.at("am").shape()[1] : inputs.at("input_lengths").integer(sequence);
}

Index Problem::symbols(Index sequence) const {
  return op == Op::prune_gather ? inputs.at("lm").shape()[1] - 1 : inputs.at("target_lengths").integer(sequence);
}

std::vector<Index> Problem::labels(Index sequence) const {
  const Tensor& targets = inputs.at("targets");
  std::vector<Index> labels(symbols(sequence));
  for (Index u = 0; u < std::ssize(labels); ++u) labels[u] = targets.integer(sequence * targets.shape()[1] + u);
  return labels;
}

double Problem::grad_loss(Index sequence) const {
  const auto found = inputs.find("grad_loss");
  return found == inputs.end() ? 1 : found->second.get(sequence);
}

Index Problem::window_start(Index sequence, Index frame) const {
  if (op != Op::rnnt_pruned && op != Op::prune_gather) return 0;
  const Tensor& ranges = inputs.at("ranges");
  return ranges.integer((sequence * ranges.shape()[1] + frame) * ranges.shape()[2]);
}

Index pruning_width(const Problem& problem) {
  const Index positions = problem["blank_occupancy"].shape()[2];
  Index width = problem.options.range_width;
  if (problem.options.rnnt_type == Topology::regular) {
    width = std::max<Index>(width, 2);
    const Index batch = std::min(problem["input_lengths"].size(), problem["target_lengths"].size());
    for (Index b = 0; b < batch; ++b) {
      const Index symbols = std::min(problem.symbols(b), positions);
      if (problem.frames(b) > 0 && symbols > 0) width = std::max(width, (symbols - 1) / problem.frames(b) + 2);
    }
  }
  return std::min(width, positions);
}

}  // namespace losscheck
