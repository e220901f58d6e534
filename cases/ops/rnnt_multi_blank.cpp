#include "cases/ops/common.h"

namespace losscheck::ops {
namespace {

constexpr const char* big_blank_durations = "big_blank_durations";

Index count_blanks(const Sizes& sizes) { return 1 + sizes.durations; }

/// Each has a class of its own, so they may repeat and come in any order.
void require_positive(const Problem& problem) {
  const std::vector<Index> values = problem.durations();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] < 1 || values[i] > longest_axis) {
      refuse(big_blank_durations, "[", i, "] is ", values[i], "; expected 1 to ", longest_axis, " frames");
    }
  }
}

}  // namespace

OpSpec rnnt_multi_blank() {
  const ArraySpec logits = real(names::logits, {batch, frames, positions, classes});
  ArraySpec jumps = integers(big_blank_durations, {durations});
  jumps.usual_values = {2, 4};
  jumps.fuzz_values = {{2, 4, 8}, {2}, {1}, {3, 3}, {7, 2}, {2, 50}};
  jumps.crossed_values = {{3}, {5, 1, 40, 3, 3}};
  // The ordinary blank can take any path to the end, so a target needs the same frames as in RNN-T.
  Lattice lattice = transducer_lattice();
  lattice.blank_count = count_blanks;
  return loss({.op = Op::rnnt_multi_blank,
               .name = "rnnt_multi_blank",
               .inputs = {logits, jumps},
               .outputs = {gradient(names::grad, logits)},
               .options = {"sigma"},
               .lattice = lattice,
               .validate_values = require_positive});
}

}  // namespace losscheck::ops
