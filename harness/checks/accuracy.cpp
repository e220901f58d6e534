#include "harness/checks/checks.h"

namespace losscheck {
namespace {

Problem with_unequal_weights(const Problem& problem) {
  constexpr std::array weights{2.0, -0.5, 0.0, 0.3};
  Problem changed = with_grad_loss(problem);
  Tensor& grad_loss = changed.inputs.at(names::grad_loss);
  for (Index b = 0; b < grad_loss.size(); ++b) grad_loss.set(b, weights[b % weights.size()]);
  return changed;
}

/// `outputs`, with each sequence's gradient times its grad_loss in `weighted`.
Arrays reweighted(Arrays outputs, const Problem& weighted) {
  for (auto& [name, tensor] : outputs) {
    if (spec(weighted.op).find(name)->role != Role::gradient) continue;
    Tensor scaled(Dtype::float64, tensor.shape());
    for (Index b = 0; b < tensor.shape()[0]; ++b) {
      std::vector<double> values = slice_of(tensor, b);
      for (double& value : values) value *= weighted.grad_loss(b);
      scaled.write(b * std::ssize(values), values);
    }
    tensor = scaled;
  }
  return outputs;
}

}  // namespace

void check_accuracy(Trial& trial) {
  const Arrays& first = trial.baseline().outputs();
  if (const auto call = trial.plain_call()) trial.require_accurate(*call, &trial.subject, first);

  const Problem& problem = trial.problem;
  const bool can_be_weighted =
      spec(problem.op).is_loss() && !problem.inputs.contains(names::grad_loss) && !trial.candidate.traits().stored;
  if (!can_be_weighted || !trial.affords(medium_cost)) return;
  Subject& weighted = trial.subject.variant("weighted", [&] { return with_unequal_weights(problem); });
  const auto call = trial.call({"weighted", "with unequal grad_loss"}, weighted);
  if (!call) return;
  trial.require_accurate(*call, &trial.subject,
                         trial.was_reported(trial.subject) ? reweighted(first, weighted.problem) : Arrays());
}

}  // namespace losscheck
