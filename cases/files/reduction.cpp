#include "cases/files/reduction.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cases/errors.h"

namespace losscheck {
namespace {

/// What each sequence's loss is divided by.
std::vector<Index> reduction_divisors(const Problem& problem, Reduction reduction) {
  const Index batch = problem.sizes().batch;
  const bool follows_pytorch_ctc = spec(problem.op).customs.mean_divides_by_length;
  if (reduction == Reduction::mean) reduction = follows_pytorch_ctc ? Reduction::mean_per_label : Reduction::mean_batch;

  const Index fewest_labels = follows_pytorch_ctc ? 1 : 0;
  Index volume = 0;
  for (Index b = 0; b < batch; ++b) volume += problem.symbols(b);

  std::vector<Index> divisors(batch, 1);
  for (Index b = 0; b < batch; ++b) {
    if (reduction == Reduction::mean_batch) divisors[b] = batch;
    if (reduction == Reduction::mean_volume) divisors[b] = volume;
    if (reduction == Reduction::mean_per_label) divisors[b] = batch * std::max(problem.symbols(b), fewest_labels);
  }
  return divisors;
}

}  // namespace

Reduction parse_reduction(const std::string& name) {
  static const std::vector<std::pair<std::string, Reduction>> reductions{{"none", Reduction::none},
                                                                         {"sum", Reduction::sum},
                                                                         {"mean", Reduction::mean},
                                                                         {"mean_batch", Reduction::mean_batch},
                                                                         {"mean_volume", Reduction::mean_volume},
                                                                         {"mean_per_label", Reduction::mean_per_label}};
  if (name == "batch_mean") return Reduction::mean_batch;  // Older dumps have this name.
  std::vector<std::string> known;
  for (const auto& [word, reduction] : reductions) {
    if (word == name) return reduction;
    known.push_back(word);
  }
  refuse_unknown("reduction", name, known);
}

std::vector<double> reduction_weights(const Problem& problem, Reduction reduction) {
  std::vector<double> weights;
  for (const Index divisor : reduction_divisors(problem, reduction))
    weights.push_back(divisor == 0 ? HUGE_VAL : 1 / static_cast<double>(divisor));
  return weights;
}

void weigh_sequences(Problem& problem, const std::vector<double>& weights, Dtype dtype) {
  Tensor grad_loss(dtype, {std::ssize(weights)});
  for (Index b = 0; b < grad_loss.size(); ++b) grad_loss.set(b, weights[b] * problem.grad_loss(b));
  problem.inputs[names::grad_loss] = grad_loss;
}

}  // namespace losscheck
