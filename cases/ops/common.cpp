#include "cases/ops/common.h"

#include <algorithm>

namespace losscheck::ops {
namespace {

Index fewest_transducer_frames(const Problem& problem, Index sequence) {
  const Index labels = problem.symbols(sequence);
  // A regular path may emit all its symbols in one frame, and any other only one in each.
  return problem.options.rnnt_type == Topology::regular ? std::min<Index>(labels, 1) : labels;
}

}  // namespace

OpSpec loss(OpSpec op) {
  const ArraySpec grad_loss{
      .name = names::grad_loss, .axes = {batch}, .role = Role::weights, .optional = true, .gradient_of = names::loss};
  op.inputs.insert(op.inputs.end(),
                   {integers(names::targets, {batch, symbols}), integers(names::input_lengths, {batch}),
                    integers(names::target_lengths, {batch}), grad_loss});

  // The pipeline's next step takes the occupancies, so its first must give them.
  const bool optional = !op.starts_pipeline;
  const Axes nodes = op.lattice.has_row_per_node ? Axes{batch, node_frames, positions} : Axes{batch, frames, states};
  op.outputs.insert(op.outputs.begin(), {names::loss, {batch}, Role::loss});
  op.outputs.insert(op.outputs.end(), {{names::symbol_occupancy, {batch, frames, symbols}, Role::occupancy, optional},
                                       {names::blank_occupancy, {batch, frames, positions}, Role::occupancy, optional},
                                       {names::symbol_score, {batch, frames, symbols}, Role::stage, true},
                                       {names::blank_score, {batch, frames, positions}, Role::stage, true},
                                       {names::alpha, nodes, Role::stage, true},
                                       {names::beta, nodes, Role::stage, true}});
  op.options.emplace_back("zero_infinity");
  return op;
}

std::vector<std::string> joiner_options() {
  return {"normalize", "rnnt_type", "delay_penalty", "fastemit_lambda", "clamp", "hat"};
}

Lattice transducer_lattice() { return {.has_row_per_node = true, .fewest_frames = fewest_transducer_frames}; }

}  // namespace losscheck::ops
