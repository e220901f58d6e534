#include "cases/ops/common.h"

namespace losscheck::ops {
namespace {

/// Each node's normaliser is a product of a row of `am` and a row of `lm`, whose terms are cheap.
double normaliser_cost(const Sizes& sizes) {
  constexpr double terms_per_element = 8;
  const auto count = [](Index size) { return static_cast<double>(size); };
  return count(sizes.batch) * count(sizes.frames) * count(sizes.symbols + 1) * count(sizes.classes) / terms_per_element;
}

}  // namespace

OpSpec rnnt_simple() {
  const ArraySpec am = real(names::am, {batch, frames, classes});
  const ArraySpec lm = real(names::lm, {batch, positions, classes});
  return loss({.op = Op::rnnt_simple,
               .name = "rnnt_simple",
               .inputs = {am, lm},
               .outputs = {gradient(names::grad_am, am), gradient(names::grad_lm, lm)},
               .options = {"rnnt_type", "delay_penalty", "lm_only_scale", "am_only_scale", "range_width"},
               .lattice = transducer_lattice(),
               .starts_pipeline = true,
               .fuzz_weight = 2,
               .extra_cost = normaliser_cost});
}

}  // namespace losscheck::ops
