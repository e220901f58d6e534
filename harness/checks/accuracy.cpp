#include "harness/checks/checks.h"

namespace losscheck {

bool check_accuracy(Trial& trial) {
  trial.baseline_errors = trial.require_accurate(trial.baseline());
  const Problem& problem = trial.problem;
  if (!spec(problem.op).is_loss() || problem.inputs.contains("grad_loss") || !trial.is_small()) return true;

  Subject& weighted = trial.subject.variant("weighted", [&] {
    constexpr std::array weights{2.0, -0.5, 0.0, 0.3};
    Problem changed = with_grad_loss(problem);
    Tensor& grad_loss = changed.inputs.at("grad_loss");
    for (Index b = 0; b < grad_loss.size(); ++b) grad_loss.set(b, weights[b % weights.size()]);
    return changed;
  });
  if (const auto run = trial.call("with unequal grad_loss", weighted)) trial.require_accurate(*run);
  return true;
}

}  // namespace losscheck
