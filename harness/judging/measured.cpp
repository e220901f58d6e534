#include "harness/judging/measured.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cases/transform.h"

namespace losscheck {
namespace {

double loss_scale(double loss) { return std::max(1.0, std::abs(loss)); }

/// No element of the output has a smaller scale.
double least_scale(const Problem& problem, Role role) {
  if (role != Role::gradient) return 1;
  double least = HUGE_VAL;
  for (Index b = 0, batch = problem.sizes().batch; b < batch; ++b)
    least = std::min(least, std::abs(problem.grad_loss(b)));
  return least;
}

void measure(const Subject& subject, const ArraySpec& array, const Tensor& got, Inaccuracy& worst) {
  const Tensor& expected = subject.expected().at(array.name);
  const Index columns = array.role == Role::loss ? 1 : expected.shape().back();
  const Index rows = expected.size() / columns;
  std::vector<double> values(columns);
  std::vector<double> right(columns);
  for (Index row = 0; row < rows; ++row) {
    got.read(row * columns, values);
    expected.read(row * columns, right);
    double scale = 1;
    if (array.role == Role::loss) scale = loss_scale(right[0]);
    if (array.role == Role::gradient) scale = subject.row_weight(array.name, row);
    for (Index i = 0; i < columns; ++i) {
      const double error = std::abs(values[i] - right[i]);
      // A value below FLT_MIN may be flushed to zero, whatever its row's weight.
      if (!std::isfinite(error) || error <= FLT_MIN || error <= worst.share * scale) continue;
      worst = {array.name + to_string(unravel(row * columns + i, expected.shape())), array.role, error, error / scale};
    }
  }
}

/// "logits[2, 1, 3] is nan", for the first such input of sequence b.
std::optional<std::string> first_bad_input(const Problem& unpadded, Index b) {
  for (const ArraySpec& array : spec(unpadded.op).inputs) {
    if (array.role != Role::data) continue;
    const std::vector<double> values = slice_of(unpadded[array.name], b);
    const auto bad = std::ranges::find_if(values, [](double value) { return !(value < HUGE_VAL); });
    if (bad == values.end()) continue;
    const Shape place = unravel(b * std::ssize(values) + (bad - values.begin()), unpadded[array.name].shape());
    return fmt::format("{}{} is {}", array.name, to_string(place), std::isnan(*bad) ? "NaN" : "+inf");
  }
  return std::nullopt;
}

}  // namespace

std::optional<Inaccuracy> worst_inaccuracy(const Subject& subject, const Arrays& outputs, const Errors& errors) {
  const OpSpec& op = spec(subject.problem.op);
  if (!op.is_loss()) return std::nullopt;
  Inaccuracy worst{.element = "", .share = largest_passing_share};
  for (const auto& [name, error] : errors) {
    const ArraySpec& array = *op.find(name);
    if (error.max_abs <= largest_passing_share * least_scale(subject.problem, array.role)) continue;
    if (outputs.contains(name)) {
      measure(subject, array, outputs.at(name), worst);
    } else if (const double share = error.max_abs / loss_scale(error.expected); share > worst.share) {
      worst = {"the reduced loss", Role::loss, error.max_abs, share};
    }
  }
  return worst.element.empty() ? std::nullopt : std::optional(worst);
}

std::vector<std::string> describe_nan_sequences(const Subject& subject) {
  if (subject.has_finite_losses()) return {};
  const std::vector<double> losses = subject.expected().at(names::loss).values();
  const Problem unpadded = with_padding_values(subject.problem, 0, 0);
  std::vector<std::string> sentences;
  for (Index b = 0; b < std::ssize(losses); ++b) {
    if (!std::isnan(losses[b])) continue;
    sentences.push_back(fmt::format("{}, so the loss of sequence {} is NaN, and its gradient is not judged",
                                    first_bad_input(unpadded, b).value_or("its inputs give no probabilities"), b));
  }
  return sentences;
}

}  // namespace losscheck
