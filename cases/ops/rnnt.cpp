#include "cases/ops/common.h"

namespace losscheck::ops {

OpSpec rnnt() {
  const ArraySpec logits = real(names::logits, {batch, frames, positions, classes});
  return loss({.op = Op::rnnt,
               .name = "rnnt",
               .inputs = {logits},
               .outputs = {gradient(names::grad, logits)},
               .options = joiner_options(),
               .lattice = transducer_lattice(),
               .fuzz_weight = 2});
}

}  // namespace losscheck::ops
