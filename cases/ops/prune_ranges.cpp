#include <algorithm>

#include "cases/ops/common.h"

namespace losscheck {

Index pruning_width(const Problem& problem) {
  const Index positions = problem[names::blank_occupancy].shape()[2];
  Index width = problem.options.range_width;
  if (problem.options.rnnt_type != Topology::regular) return std::min(width, positions);

  // A regular path emits within a frame, so a window must span its share of the symbols and one position more.
  width = std::max<Index>(width, 2);
  const Index batch = std::min(problem[names::input_lengths].size(), problem[names::target_lengths].size());
  for (Index b = 0; b < batch; ++b) {
    const Index symbols = std::min(problem.symbols(b), positions);
    if (problem.frames(b) > 0 && symbols > 0) width = std::max(width, (symbols - 1) / problem.frames(b) + 2);
  }
  return std::min(width, positions);
}

OpSpec ops::prune_ranges() {
  return {.op = Op::prune_ranges,
          .name = "prune_ranges",
          .inputs = {real(names::blank_occupancy, {batch, frames, positions}),
                     real(names::symbol_occupancy, {batch, frames, symbols}), integers(names::input_lengths, {batch}),
                     integers(names::target_lengths, {batch})},
          .outputs = {integers(names::ranges, {batch, frames, width})},
          .options = {"rnnt_type", "range_width"},
          .required_options = {"range_width"},
          .couples_batch = true,
          .output_width = pruning_width};
}

}  // namespace losscheck
