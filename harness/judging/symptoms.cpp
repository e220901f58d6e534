#include "harness/judging/symptoms.h"

#include <algorithm>
#include <cmath>

#include "cases/transform.h"

namespace losscheck {
namespace {

/// The place of each element of one output.
class Places {
 public:
  Places(const Subject& subject, const ArraySpec& array)
      : subject_(subject), problem_(subject.problem), is_padding_(padding_mask(problem_, array)) {
    const Tensor& input = problem_[spec(problem_.op).inputs.front().name];
    if (array.gradient_of == spec(problem_.op).inputs.front().name) input_ = &input;
  }

  /// For the elements of sequence b, in order.
  [[nodiscard]] std::vector<Place> of_sequence(Index b, Index count) const {
    std::vector<Place> places(count, place_of_sequence(b));
    if (input_ != nullptr && places.front() == Place::anywhere) mark_masks(slice_of(*input_, b), places);
    for (Index i = 0; i < count; ++i) {
      if (is_padding_[b * count + i]) places[i] = Place::padding;
    }
    return places;
  }

 private:
  [[nodiscard]] Place place_of_sequence(Index b) const {
    if (!spec(problem_.op).is_loss()) return Place::anywhere;
    if (subject_.has_no_path(b)) return Place::no_path;
    return problem_.symbols(b) == 0 ? Place::empty_target : Place::anywhere;
  }

  void mark_masks(const std::vector<double>& values, std::vector<Place>& places) const {
    const Index columns = input_->shape().back();
    for (Index first = 0; first < std::ssize(values); first += columns) {
      if (std::ranges::count(std::span(values).subspan(first, columns), -HUGE_VAL) == 0) continue;
      for (Index i = first; i < first + columns; ++i)
        places[i] = values[i] == -HUGE_VAL ? Place::masked_class : Place::masked_row;
    }
  }

  const Subject& subject_;
  const Problem& problem_;
  std::vector<bool> is_padding_;
  const Tensor* input_ = nullptr;  ///< The input that this output is the gradient of, if that is the logits.
};

void add_element(WrongElements& wrong, double got, double expected) {
  if (std::isnan(got))
    wrong.non_finite.insert(NonFinite::nan);
  else if (std::isinf(got))
    wrong.non_finite.insert(NonFinite::infinity);
  else if (!std::isfinite(expected))
    wrong.non_finite.insert(NonFinite::number);
  else
    wrong.finite_error = std::max(wrong.finite_error, std::abs(got - expected));
}

std::map<Place, WrongElements> wrong_by_place(Subject& subject, const std::string& name, const Tensor& values,
                                              const Tolerance& tolerance) {
  const Places places(subject, *spec(subject.problem.op).find(name));
  std::map<Place, WrongElements> found;
  for (Index b = 0; b < values.shape()[0]; ++b) {
    const std::vector<double> excess = errors_over_budget(subject, name, values, b, tolerance);
    if (std::ranges::max(excess) <= 1) continue;
    const std::vector<double> got = slice_of(values, b);
    const std::vector<double> expected = slice_of(subject.expected().at(name), b);
    const std::vector<Place> place = places.of_sequence(b, std::ssize(got));
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (excess[i] <= 1) continue;
      WrongElements& wrong = found.try_emplace(place[i], WrongElements{name, place[i]}).first->second;
      add_element(wrong, got[i], expected[i]);
    }
  }
  return found;
}

}  // namespace

std::vector<WrongElements> wrong_elements(Subject& subject, const Arrays& outputs, const Errors& errors,
                                          const Tolerance& tolerance) {
  std::vector<WrongElements> all;
  for (const auto& [name, error] : errors) {
    if (error.count_over == 0) continue;
    if (!outputs.contains(name)) {  // A reduced loss, which belongs to no sequence.
      add_element(all.emplace_back(WrongElements{name}), error.got, error.expected);
      continue;
    }
    for (const auto& entry : wrong_by_place(subject, name, outputs.at(name), tolerance)) all.push_back(entry.second);
  }
  return all;
}

Arrays without_repeated_errors(Subject& subject, Arrays outputs, const Arrays& earlier, const Tolerance& tolerance) {
  // Each of the two may be off by its budget, and a wrong value is rounded in proportion to its own size.
  constexpr double budgets_apart = 2;
  constexpr double roundings_apart = 16;
  const Arrays& budget = subject.budget(tolerance).allowed;
  for (auto& [name, tensor] : outputs) {
    if (!earlier.contains(name) || !subject.expected().contains(name) || tensor.size() == 0) continue;
    const Dtype due = spec(subject.problem.op).find(name)->dtype(subject.problem.dtype());
    const double rounding = roundings_apart * facts(due).unit_roundoff;
    Tensor mended(Dtype::float64, tensor.shape());
    for (Index b = 0; b < tensor.shape()[0]; ++b) {
      std::vector<double> got = slice_of(tensor, b);
      const std::vector<double> before = slice_of(earlier.at(name), b);
      const std::vector<double> excess_before = errors_over_budget(subject, name, earlier.at(name), b, tolerance);
      const std::vector<double> expected = slice_of(subject.expected().at(name), b);
      const std::vector<double> allowed =
          budget.contains(name) ? slice_of(budget.at(name), b) : std::vector<double>(got.size());
      for (std::size_t i = 0; i < got.size(); ++i) {
        const double apart =
            budgets_apart * allowed[i] + (std::isfinite(before[i]) ? rounding * std::abs(before[i]) : 0);
        if (excess_before[i] > 1 && error_over_budget(got[i], before[i], apart, HUGE_VAL) <= 1) got[i] = expected[i];
      }
      mended.write(b * std::ssize(got), got);
    }
    tensor = mended;
  }
  return outputs;
}

}  // namespace losscheck
