#include "cases/ops/common.h"

namespace losscheck::ops {
namespace {

/// No narrower band holds a path. The sequence has at least one frame.
Index least_width(const Problem& problem, Index sequence) {
  const Index length = problem.frames(sequence);
  const Index labels = problem.symbols(sequence);
  switch (problem.options.rnnt_type) {
    case Topology::regular: return (labels + length - 1) / length + 1;
    case Topology::constrained: return labels > 0 ? 2 : 1;  // A symbol's arc reads the next position's blank too.
    case Topology::modified: break;
  }
  return 1;
}

std::string band_obstacle(const Problem& problem, Index sequence) {
  const Index least = least_width(problem, sequence);
  if (problem.sizes().width < least) return "no path fits a band narrower than " + std::to_string(least);
  return "the windows do not join the start to the end, or every path in them needs a masked class";
}

}  // namespace

OpSpec rnnt_pruned() {
  const ArraySpec logits = real(names::logits, {batch, frames, width, classes});
  Lattice lattice = transducer_lattice();
  lattice.other_obstacle = band_obstacle;
  return loss({.op = Op::rnnt_pruned,
               .name = "rnnt_pruned",
               .inputs = {logits, integers(names::ranges, {batch, frames, width})},
               .outputs = {gradient(names::grad, logits)},
               .options = joiner_options(),
               .lattice = lattice,
               .fuzz_weight = 2});
}

}  // namespace losscheck::ops
