#pragma once

#include "harness/candidates/candidate.h"

/// The forms that change an array's shape, type or place, after which the arrays no longer make a `Problem`.
/// conversion.h has those that change values.
namespace losscheck {

/// The inputs as the candidate gets them, with `grad_loss`.
[[nodiscard]] Arrays arranged_inputs(const Problem& problem, const Conditions& conditions);
/// True if the array has its first two axes swapped.
[[nodiscard]] bool has_frames_first(const ArraySpec& array, const Contract& contract);
[[nodiscard]] Tensor with_first_axes_swapped(const Tensor& tensor);
/// True for an input that stays on the host, while the logits are on the device.
[[nodiscard]] bool stays_on_host(const std::string& input, const Tensor& values, const Conditions& conditions);

}  // namespace losscheck
