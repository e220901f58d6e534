#pragma once

#include "harness/judging/compare.h"

/// The budget decides what is a fault. What is a pass is decided here, by the error that was measured.
namespace losscheck {

/// No pass has a larger error, as a share of the element's scale.
constexpr double largest_passing_share = 0.01;

/// An element's error beside its scale: for a gradient its row's weight, for an occupancy 1, and for a loss its own
/// size or 1, whichever is larger.
struct Inaccuracy {
  std::string element;  ///< "grad[0, 7, 2]"
  Role role = Role::loss;
  double error = 0;
  double share = 0;
};

/// The finite error with the largest share, if that rules out a pass. `errors` is what `compare` made of `outputs`.
[[nodiscard]] std::optional<Inaccuracy> worst_inaccuracy(const Subject& subject, const Arrays& outputs,
                                                         const Errors& errors);

/// For each sequence whose loss must be NaN, a sentence that names the input which makes it so.
[[nodiscard]] std::vector<std::string> describe_nan_sequences(const Subject& subject);

}  // namespace losscheck
