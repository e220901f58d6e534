#include "cases/files/clues.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cases/errors.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

/// True if `narrow` holds every finite element exactly, and some element is no whole number.
bool fits_in(const Tensor& tensor, Dtype narrow) {
  Tensor rounded(narrow, {1});
  bool has_fraction = false;
  for (Index i = 0, count = tensor.size(); i < count; ++i) {
    const double value = tensor.get(i);
    if (!std::isfinite(value)) continue;
    rounded.set(0, value);
    if (rounded.get(0) != value) return false;
    has_fraction |= value != std::floor(value);
  }
  return has_fraction;
}

void require_normalised_rows(const Problem& problem, const std::string& name) {
  constexpr double least_tolerance = 1e-3;
  constexpr double roundings = 32;
  const Tensor logits = with_padding_values(problem, std::nan(""), 0)[names::logits];
  const double tolerance = least_tolerance + roundings * facts(logits.dtype()).unit_roundoff;
  std::vector<double> row(problem.sizes().classes);
  for (Index first = 0; first < logits.size(); first += logits.shape().back()) {
    logits.read(first, row);
    double sum = 0;
    for (const double score : row) sum += std::exp(score);
    if (std::isnan(sum) || std::abs(sum - 1) <= tolerance) continue;
    Shape place = unravel(first, logits.shape());
    place.pop_back();
    refuse("the probabilities in ", name, to_string(place), " (batch first) add up to ", sum,
           "; add --set normalize=0 to take them as they are, or --set normalize=1 to apply a softmax");
  }
}

}  // namespace

void decide_normalisation(Dump& dump, const std::string& name) {
  Problem& problem = dump.problem;
  require_normalised_rows(problem, name);
  if (!dump.outputs.contains(names::grad) || spec(problem.op).softmax_groups() > 1) return;

  // Without a softmax, no element has the sign of its grad_loss. With one, each row adds up to 0.
  const Tensor& grad = dump.outputs.at(names::grad);
  const Index per_sequence = grad.size() / std::max<Index>(problem.sizes().batch, 1);
  double with_sign = 0;
  double against = 0;
  for (Index i = 0; i < grad.size(); ++i) {
    const double value = grad.get(i) * problem.grad_loss(i / per_sequence);
    if (!std::isfinite(value)) continue;
    with_sign += std::max(value, 0.0);
    against += std::max(-value, 0.0);
  }
  if (with_sign > against / 2 && against > with_sign / 2) {
    dump.notes.push_back(fmt::format(
        "the gradient has the softmax term, so it is right only behind a log-softmax, and is not the derivative for "
        "{}; --set normalize=0 judges it as that",
        name));
  }
  if (with_sign > 0 || against == 0) return;
  problem.options.normalize = false;
  dump.notes.push_back("read the gradient as that of " + name + " itself (normalize=0), since it has no softmax term");
}

void note_hidden_half_precision(Dump& dump) {
  const OpSpec& op = spec(dump.problem.op);
  if (!op.is_loss() || dump.problem.dtype() != Dtype::float32) return;
  const auto gradient = dump.outputs.find(op.main_gradient().name);
  if (gradient == dump.outputs.end()) return;
  for (const Dtype half : {Dtype::bfloat16, Dtype::float16}) {
    if (!fits_in(gradient->second, half) || !fits_in(dump.problem[op.inputs.front().name], half)) continue;
    dump.notes.push_back(
        fmt::format("its inputs and gradient are all {0} numbers, but it is judged as float32; if it ran in {0}, add "
                    "--set dtype={0}",
                    facts(half).name));
    return;
  }
}

}  // namespace losscheck
