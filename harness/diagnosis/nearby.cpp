#include "harness/diagnosis/nearby.h"

#include <algorithm>
#include <cmath>

#include "cases/transform.h"

namespace losscheck {

std::optional<Arrays> answer_to(const Inspection& seen, const Problem& nearby, bool with_gradient) {
  if (!seen.is_affordable() || !is_valid(nearby)) return std::nullopt;
  return reference::evaluate(with_dtype(nearby, Dtype::float64), {.gradient = with_gradient}).outputs;
}

bool gives_wrong_loss(const Inspection& seen, const Problem& nearby) {
  if (!seen.is_loss_wrong()) return false;
  const std::optional<Arrays> answer = answer_to(seen, nearby, false);
  if (!answer) return false;
  const auto is_telling = [](double loss) { return std::isfinite(loss) && loss != 0; };
  const Tensor& loss = answer->at(names::loss);
  bool tells = false;
  for (Index i = 0; i < loss.size(); ++i)
    tells |= is_telling(loss.get(i)) && loss.get(i) != seen.expected.at(names::loss).get(i);
  return tells && seen.explains(names::loss, loss);
}

bool gives_outputs(const Inspection& seen, const Problem& nearby) {
  if (seen.is_loss_wrong() ? !gives_wrong_loss(seen, nearby) : seen.wrong_gradients().empty()) return false;
  if (seen.has_loss() && !seen.is_loss_wrong()) {
    const std::optional<Arrays> losses = answer_to(seen, nearby, false);
    if (!losses || !seen.explains(names::loss, losses->at(names::loss))) return false;
  }
  if (!seen.has_gradient()) return true;
  const std::optional<Arrays> answer = answer_to(seen, nearby, true);
  if (!answer) return false;
  const auto is_finite = [](double loss) { return std::isfinite(loss); };
  return std::ranges::any_of(answer->at(names::loss).values(), is_finite) && seen.explains_gradients(*answer);
}

bool has_plain_rows(const Problem& problem) {
  return spec(problem.op).takes(names::logits) && spec(problem.op).softmax_groups() == 1 && !problem.options.hat;
}

Problem with_rows(Problem problem, const std::function<void(std::span<double>)>& change) {
  const Shape shape = problem[names::logits].shape();
  std::vector<double> values = problem[names::logits].values();
  for (Index first = 0; first < std::ssize(values); first += shape.back())
    change(std::span(values).subspan(first, shape.back()));
  problem.inputs[names::logits] = Tensor::of(Dtype::float64, shape, values);
  return problem;
}

void to_log_softmax(std::span<double> row) {
  const double largest = std::ranges::max(row);
  double sum = 0;
  for (const double value : row) sum += std::exp(value - largest);
  for (double& value : row) value = value - largest - std::log(sum);
}

std::optional<Problem> as_log_scores(const Problem& problem) {
  if (!has_plain_rows(problem) || std::ranges::count(spec(problem.op).options, "normalize") == 0) return std::nullopt;
  Problem scores = with_rows(problem, [&](std::span<double> row) {
    if (problem.options.normalize) to_log_softmax(row);
  });
  scores.options.normalize = false;
  return scores;
}

}  // namespace losscheck
