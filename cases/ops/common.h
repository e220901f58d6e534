#pragma once

#include "cases/errors.h"
#include "cases/problem.h"

/// What the descriptors are built from.
namespace losscheck::ops {

using enum Axis;

[[nodiscard]] inline ArraySpec real(const char* name, const Axes& axes) { return {name, axes, Role::data}; }
[[nodiscard]] inline ArraySpec integers(const char* name, const Axes& axes) { return {name, axes, Role::integer}; }
[[nodiscard]] inline ArraySpec gradient(const char* name, const ArraySpec& input) {
  return {.name = name, .axes = input.axes, .role = Role::gradient, .gradient_of = input.name};
}

/// Adds the inputs, outputs and options that all losses share.
[[nodiscard]] OpSpec loss(OpSpec op);

/// The options of a transducer on a joiner's logits, full or pruned.
[[nodiscard]] std::vector<std::string> joiner_options();
/// RNN-T's graph, in the topology that the problem's options give.
[[nodiscard]] Lattice transducer_lattice();

}  // namespace losscheck::ops
