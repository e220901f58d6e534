#include "harness/diagnosis/nearby.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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

bool can_try_whole_batch(const Inspection& seen) { return seen.evidence.subject.cost() <= seen.evidence.largest_cost; }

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

Problem with_other_labels(Problem problem, const std::function<void(Index, std::vector<Index>&)>& change) {
  const Sizes sizes = problem.sizes();
  Tensor targets = problem[names::targets].clone();
  Tensor lengths = problem[names::target_lengths].clone();
  for (Index b = 0; b < sizes.batch; ++b) {
    std::vector<Index> labels = problem.labels(b);
    change(b, labels);
    lengths.set(b, static_cast<double>(labels.size()));
    for (Index u = 0; u < std::ssize(labels); ++u) targets.set(b * sizes.symbols + u, static_cast<double>(labels[u]));
  }
  problem.inputs[names::targets] = targets;
  problem.inputs[names::target_lengths] = lengths;
  return problem;
}

Problem with_a_class_for_each_label(const Problem& scores) {
  Sizes sizes = scores.sizes();
  const Index classes = sizes.classes;
  sizes.classes += sizes.symbols;
  Problem widened = scores;
  widened.inputs = resize(scores.op, scores.inputs, sizes);
  Tensor& logits = widened.inputs[names::logits] = widened[names::logits].clone();
  const Index per_sequence = logits.size() / sizes.batch;
  for (Index b = 0; b < sizes.batch; ++b) {
    const std::vector<Index> labels = scores.labels(b);
    for (Index row = b * per_sequence; row < (b + 1) * per_sequence; row += sizes.classes) {
      for (Index u = 0; u < std::ssize(labels); ++u) logits.set(row + classes + u, logits.get(row + labels[u]));
    }
  }
  return with_other_labels(
      widened, [&](Index /*b*/, std::vector<Index>& labels) { std::iota(labels.begin(), labels.end(), classes); });
}

bool gives_outputs_with_any_labels(const Inspection& seen, const Problem& nearby) {
  if (is_valid(nearby)) return gives_outputs(seen, nearby);
  const Index classes = nearby.sizes().classes;
  const Index blank = nearby.options.blank;
  std::optional<Problem> scores = seen.is_loss_wrong() && seen.is_affordable() ? as_log_scores(nearby) : std::nullopt;
  if (!scores || blank < 0 || blank >= classes) return false;
  // A label that is the blank becomes a new class with the blank's scores.
  Sizes sizes = scores->sizes();
  ++sizes.classes;
  scores->inputs = resize(scores->op, scores->inputs, sizes);
  const Problem copied = with_rows(*scores, [&](std::span<double> row) { row.back() = row[blank]; });
  return gives_wrong_loss(seen, with_other_labels(copied, [&](Index /*b*/, std::vector<Index>& labels) {
                            std::ranges::replace(labels, classes, -1);
                            std::ranges::replace(labels, blank, classes);
                          }));
}

}  // namespace losscheck
