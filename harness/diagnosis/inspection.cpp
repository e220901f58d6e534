#include "harness/diagnosis/inspection.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cases/generate/recipe.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

Wrong count_wrong(const Evidence& evidence, const BadSequences& bad, const ArraySpec& array) {
  const Tensor& got = evidence.outputs.at(array.name);
  const std::vector<bool> is_padding = padding_mask(evidence.subject.problem, array);
  Wrong wrong{.lowest = got.shape(), .highest = Shape(got.shape().size())};
  for (const Index b : bad.all) {
    const std::vector<double> excess = evidence.excess(array.name, b);
    for (Index i = 0; i < std::ssize(excess); ++i) {
      if (excess[i] <= 1) continue;
      const Index flat = b * std::ssize(excess) + i;
      ++wrong.count;
      if (is_padding[flat]) ++wrong.in_padding;
      if (std::isnan(got.get(flat))) ++wrong.nan;
      Index rest = flat;
      for (std::size_t axis = wrong.lowest.size(); axis-- > 0;) {
        const Index place = rest % got.shape()[axis];
        rest /= got.shape()[axis];
        wrong.lowest[axis] = std::min(wrong.lowest[axis], place);
        wrong.highest[axis] = std::max(wrong.highest[axis], place);
      }
    }
  }
  return wrong;
}

std::vector<Index> choose_sample(const Evidence& evidence, const BadSequences& bad) {
  constexpr Index most_sequences = 3;
  constexpr double small_sequence = 1e4;
  const Problem& problem = evidence.subject.problem;
  const Index batch = problem.sizes().batch;
  if (evidence.reduced_loss || !problem.keeps(Law::independent_sequences)) {
    std::vector<Index> all(batch);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  std::vector<Index> chosen{bad.worst};
  const double cost_of_one = evidence.subject.cost() / static_cast<double>(batch);
  const bool has_room = cost_of_one < small_sequence || most_sequences * cost_of_one < evidence.largest_cost / 10;
  for (const Index b : bad.all) {
    if (has_room && b != bad.worst && std::ssize(chosen) < most_sequences) chosen.push_back(b);
  }
  return chosen;
}

/// Compares the values of an output with a prediction and with the right answer.
class Fit {
 public:
  explicit Fit(Dtype working) : unit_roundoff_(facts(working).unit_roundoff), largest_(facts(working).largest) {}

  /// `size` is what an error is measured against where the prediction is smaller.
  void add(double got, double predicted, double right, double allowed, double size) {
    constexpr double budgets = 4;
    constexpr double roundings = 64;
    constexpr double loosest = 0.02;
    // The budget of a huge right answer would let any small prediction fit.
    const double fitting = std::min(budgets * allowed, loosest * std::max(size, std::abs(predicted)));
    const double limit = fitting + roundings * unit_roundoff_ * std::abs(predicted);
    is_within_rounding_ &= error_over_budget(got, predicted, std::isfinite(predicted) ? limit : 0, largest_) <= 1;
    if (std::isfinite(got - predicted)) residual_ = std::max(residual_, std::abs(got - predicted));
    if (got != right && !(std::isnan(got) && std::isnan(right)))
      error_ = std::max(error_, std::isfinite(got - right) ? std::abs(got - right) : HUGE_VAL);
  }

  /// Under a wide budget, anything is within rounding.
  [[nodiscard]] bool holds(bool is_wrong) const {
    constexpr double most_left_over = 0.1;
    return is_within_rounding_ && (!is_wrong || residual_ <= most_left_over * error_);
  }

 private:
  double unit_roundoff_;
  double largest_;
  bool is_within_rounding_ = true;
  double residual_ = 0;
  double error_ = 0;
};

}  // namespace

Inspection::Inspection(const Evidence& given, const BadSequences& sequences)
    : evidence(given),
      problem(given.subject.problem),
      sizes(problem.sizes()),
      bad(sequences),
      sampled(choose_sample(given, sequences)),
      sample(select_sequences(problem, sampled)),
      expected(select_sequences(problem.op, given.subject.expected(), sampled)),
      allowed_(select_sequences(problem.op, given.subject.budget(given.tolerance).allowed, sampled)) {
  for (const ArraySpec& array : spec(problem.op).outputs) {
    if (!evidence.outputs.contains(array.name) || !expected.contains(array.name)) continue;
    got.merge(select_sequences(problem.op, {{array.name, evidence.outputs.at(array.name)}}, sampled));
    const Wrong found = count_wrong(evidence, bad, array);
    if (found.count > 0) wrong[array.name] = found;
  }
  if (evidence.reduced_loss)
    is_reduced_loss_wrong_ = compare(evidence.subject, *evidence.reduced_loss, evidence.tolerance).count_over > 0;
}

bool Inspection::all_wrong_are(Index Wrong::*kind) const {
  return !is_reduced_loss_wrong_ &&
         std::ranges::all_of(wrong, [&](const auto& entry) { return entry.second.*kind == entry.second.count; });
}

bool Inspection::has_gradient() const {
  return std::ranges::any_of(
      got, [&](const auto& entry) { return spec(problem.op).find(entry.first)->role == Role::gradient; });
}

std::vector<std::string> Inspection::wrong_gradients() const {
  std::vector<std::string> gradients;
  for (const auto& entry : wrong) {
    if (spec(problem.op).find(entry.first)->role == Role::gradient) gradients.push_back(entry.first);
  }
  return gradients;
}

std::vector<std::pair<double, double>> Inspection::wrong_losses() const {
  if (is_reduced_loss_wrong_ && sizes.batch == 1) {
    const double loss = evidence.reduced_loss->value.get(0) / evidence.reduced_loss->weights[0];
    return {{loss, expected.at(names::loss).get(0)}};
  }
  std::vector<std::pair<double, double>> losses;
  if (!wrong.contains(names::loss)) return losses;
  for (const Index b : bad.all) {
    if (evidence.excess(names::loss, b)[0] > 1)
      losses.emplace_back(evidence.outputs.at(names::loss).get(b), evidence.subject.expected().at(names::loss).get(b));
  }
  return losses;
}

double Inspection::relative_error() const {
  double largest = 0;
  const auto add = [&](double value, double right, double scale) {
    const double error = std::abs(value - right);
    if (value != right && !std::isnan(right))
      largest = std::max(largest, std::isfinite(error) ? error / scale : HUGE_VAL);
  };
  if (is_reduced_loss_wrong_) {
    const double right = expected_sum(evidence.subject, *evidence.reduced_loss);
    add(evidence.reduced_loss->value.get(0), right, std::max(1.0, std::abs(right)));
  }
  for (const auto& entry : wrong) {
    const Role role = spec(problem.op).find(entry.first)->role;
    for (Index i = 0; i < std::ssize(sampled); ++i) {
      const std::vector<double> values = slice_of(got.at(entry.first), i);
      const std::vector<double> right = slice_of(expected.at(entry.first), i);
      double scale = role == Role::gradient ? std::abs(sample.grad_loss(i)) : 1;
      if (role != Role::occupancy) {
        for (const double value : right) scale = std::fmax(scale, std::abs(value));
      }
      for (std::size_t j = 0; j < values.size(); ++j) add(values[j], right[j], std::isfinite(scale) ? scale : 1);
    }
  }
  return largest;
}

bool Inspection::is_affordable() const { return problem_cost(sample.op, sample.sizes()) <= evidence.largest_cost; }

bool Inspection::explains_reduced_loss(const Tensor& predicted, double scale) const {
  const ReducedLoss& loss = *evidence.reduced_loss;
  const std::vector<double> losses = predicted.values();
  const double sum = std::inner_product(losses.begin(), losses.end(), loss.weights.begin(), 0.0);
  const std::vector<double> limits = allowed_.at(names::loss).values();
  const double allowed = std::inner_product(limits.begin(), limits.end(), loss.weights.begin(), 0.0);
  Fit fit(evidence.subject.working());
  fit.add(loss.value.get(0), sum, expected_sum(evidence.subject, loss), scale * allowed, 1);
  return fit.holds(is_reduced_loss_wrong_);
}

bool Inspection::explains(const std::string& output, const Tensor& predicted, double scale) const {
  if (output == names::loss && evidence.reduced_loss) return explains_reduced_loss(predicted, scale);
  Fit fit(evidence.subject.working());
  bool is_wrong = false;
  for (Index i = 0; i < std::ssize(sampled); ++i) {
    const std::vector<double> values = slice_of(got.at(output), i);
    const std::vector<double> guesses = slice_of(predicted, i);
    const std::vector<double> right = slice_of(expected.at(output), i);
    const std::vector<double> limits = slice_of(allowed_.at(output), i);
    if (values.empty() || std::isnan(limits.front())) continue;
    // A prediction may be large where the right answer, and so its budget, is small.
    const double allowed = scale * std::ranges::max(limits);
    double usual_size =
        scale * (output == names::loss ? std::max(1.0, std::abs(right[0])) : std::abs(sample.grad_loss(i)));
    if (usual_size == 0) usual_size = HUGE_VAL;
    for (std::size_t j = 0; j < values.size(); ++j) {
      fit.add(values[j], guesses[j], right[j], allowed * std::fmax(1, std::abs(guesses[j]) / usual_size),
              output == names::loss ? 1 : usual_size);
      is_wrong |= error_over_budget(values[j], right[j], limits[j], HUGE_VAL) > 1;
    }
  }
  return fit.holds(is_wrong);
}

bool Inspection::explains_gradients(const Arrays& predicted, double scale) const {
  return std::ranges::all_of(got, [&](const auto& entry) {
    const bool is_gradient = spec(problem.op).find(entry.first)->role == Role::gradient;
    return !is_gradient || explains(entry.first, predicted.at(entry.first), scale);
  });
}

}  // namespace losscheck
