#include "cases/ops/common.h"

namespace losscheck::ops {

OpSpec prune_gather() {
  const ArraySpec am = real(names::am, {batch, frames, classes});
  const ArraySpec lm = real(names::lm, {batch, positions, classes});
  const Axes pruned{batch, frames, width, classes};
  const auto upstream = [&](const char* name, const char* output) {
    return ArraySpec{.name = name, .axes = pruned, .role = Role::data, .gradient_of = output};
  };
  return {
      .op = Op::prune_gather,
      .name = "prune_gather",
      .inputs = {am, lm, integers(names::ranges, {batch, frames, width}),
                 upstream(names::grad_am_pruned, names::am_pruned), upstream(names::grad_lm_pruned, names::lm_pruned)},
      .outputs = {{names::am_pruned, pruned, Role::copy},
                  {names::lm_pruned, pruned, Role::copy},
                  gradient(names::grad_am, am),
                  gradient(names::grad_lm, lm)}};
}

}  // namespace losscheck::ops
