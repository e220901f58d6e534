#include "cases/ops/common.h"

namespace losscheck::ops {
namespace {

/// One for each label, and one for the blank between each pair of equal neighbours.
Index fewest_ctc_frames(const Problem& problem, Index sequence) {
  const std::vector<Index> labels = problem.labels(sequence);
  Index needed = std::ssize(labels);
  for (std::size_t u = 1; u < labels.size(); ++u) {
    if (labels[u] == labels[u - 1]) ++needed;
  }
  return needed;
}

}  // namespace

OpSpec ctc() {
  const ArraySpec logits = real(names::logits, {batch, frames, classes});
  return loss({.op = Op::ctc,
               .name = "ctc",
               .inputs = {logits},
               .outputs = {gradient(names::grad, logits)},
               .options = {"normalize"},
               .lattice = {.has_row_per_node = false, .fewest_frames = fewest_ctc_frames},
               .customs = {.time_major = true, .mean_divides_by_length = true, .agree_without_frames = true},
               .fuzz_weight = 2});
}

}  // namespace losscheck::ops
