#pragma once

#include <string>
#include <vector>

#include "cases/problem.h"

/// The ways to make one number of a batch's losses L_b, whose targets have U_b labels.
namespace losscheck {

enum class Reduction {
  none,
  sum,
  mean,            ///< As the op's best-known library has it: `mean_per_label` or `mean_batch`.
  mean_batch,      ///< sum(L_b) / B
  mean_volume,     ///< sum(L_b) / sum(U_b)
  mean_per_label,  ///< sum(L_b / U_b) / B
};

/// Refuses an unknown name.
[[nodiscard]] Reduction parse_reduction(const std::string& name);

/// Each sequence's weight in the reduced loss. It is +inf where the reduction divides by 0, as NeMo's and transformers'
/// do. Only CTC's `mean_per_label` never does: theirs is PyTorch's `mean`, which counts an empty target as one label.
[[nodiscard]] std::vector<double> reduction_weights(const Problem& problem, Reduction reduction);

/// Multiplies `grad_loss` by `weights`, so that the problem's gradient is that of the reduced loss.
void weigh_sequences(Problem& problem, const std::vector<double>& weights, Dtype dtype);

}  // namespace losscheck
