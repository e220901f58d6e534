#include "harness/candidates/conversion.h"

#include <cmath>
#include <numeric>

#include "cases/transform.h"
#include "harness/candidates/arrangement.h"

namespace losscheck {
namespace {

/// Turns an answer to the converted problem into one to the problem before that conversion.
using Undo = std::function<void(Outcome&)>;

/// Calls `visit(first, count)` for the elements of each softmax in the logits, outside the padding.
void for_each_softmax(const Problem& problem, const std::function<void(Index, Index)>& visit) {
  const ArraySpec& logits = *spec(problem.op).find(names::logits);
  const Index size = problem[names::logits].size();
  const Index row_length = problem[names::logits].shape().back();
  const Sizes sizes = problem.sizes();
  const std::vector<bool> is_padding = is_valid(problem) ? padding_mask(problem, logits) : std::vector<bool>(size);
  for (Index first = 0; first < size; first += row_length) {
    if (is_padding[first]) continue;
    visit(first, sizes.classes);
    if (row_length > sizes.classes) visit(first + sizes.classes, row_length - sizes.classes);
  }
}

std::vector<double> log_softmax_at(const Tensor& logits, Index first, Index count) {
  std::vector<double> row(count);
  logits.read(first, row);
  const auto largest = std::ranges::max_element(row);
  const double shift = *largest;
  // Summed apart from the largest, so that a class which is nearly certain keeps its digits.
  double others = 0;
  for (const double& value : row) {
    if (&value != &*largest) others += std::exp(value - shift);
  }
  const double log_sum = std::isfinite(shift) ? std::log1p(others) : std::nan("");
  for (double& value : row) value = value - shift - log_sum;
  return row;
}

/// From g, the gradient for log_softmax(x), to the gradient for x:  g - softmax(x) * sum(g)
Tensor through_log_softmax(const Problem& problem, const Tensor& gradient) {
  Tensor chained = gradient.clone();
  for_each_softmax(problem, [&](Index first, Index count) {
    std::vector<double> row(count);
    gradient.read(first, row);
    const double sum = std::accumulate(row.begin(), row.end(), 0.0);
    if (sum == 0) return;
    const std::vector<double> log_probs = log_softmax_at(problem[names::logits], first, count);
    for (Index v = 0; v < count; ++v) row[v] -= std::exp(log_probs[v]) * sum;
    chained.write(first, row);
  });
  return chained;
}

/// Class v becomes class (v + shift) mod V, in each array that has a class axis.
Arrays with_classes_shifted(Op op, Arrays arrays, Index classes, Index shift) {
  for (auto& [name, tensor] : arrays) {
    const Axis last = spec(op).find(name)->axes.back();
    if (last != Axis::classes && last != Axis::classes_and_durations) continue;
    tensor = tensor.clone();
    const Index bytes = facts(tensor.dtype()).bytes;
    for (Index first = 0, size = tensor.size(); first < size; first += tensor.shape().back()) {
      std::byte* row = tensor.data() + first * bytes;
      std::rotate(row, row + (classes - shift) * bytes, row + classes * bytes);
    }
  }
  return arrays;
}

Tensor scaled_by_sequence(const Tensor& tensor, const std::function<double(Index)>& factor) {
  Tensor scaled = tensor.clone();
  for (Index b = 0; b < tensor.shape()[0]; ++b) {
    if (factor(b) == 1) continue;
    std::vector<double> values = slice_of(tensor, b);
    for (double& value : values) value *= factor(b);
    scaled.write(b * std::ssize(values), values);
  }
  return scaled;
}

/// Why the contract leaves this problem out; empty if it does not.
std::string obstacle(const Contract& contract, const Problem& problem) {
  const OpSpec& op = spec(problem.op);
  const Options& options = problem.options;
  if (contract.takes(Form::log_probs) && op.takes(names::logits)) {
    if (!options.normalize && !contract.takes(Form::true_derivative))
      return "normalize = 0, unless it takes true_derivative";
    if (options.hat) return "hat, which has no form in log-probabilities";
    if (options.normalize && options.clamp > 0) return "clamp on the logits' gradient, which it never sees";
  }
  if (contract.takes(Form::blank_first) && op.is_loss() && problem.blanks().count > 1)
    return "several blanks, since it takes blank_first";
  if (!op.is_loss() || problem.keeps(Law::independent_sequences)) return "";
  const std::vector<double> weights = with_grad_loss(problem)[names::grad_loss].values();
  if (contract.takes(Form::no_grad_loss) && std::ranges::count(weights, 1.0) < std::ssize(weights))
    return "grad_loss where sequences share a gradient, since it takes no_grad_loss";
  return "";
}

class Conversion {
 public:
  Conversion(const Contract& contract, Problem problem) : contract_(contract), problem_(std::move(problem)) {
    const OpSpec& op = spec(problem_.op);
    if (problem_.has_lengths() && is_valid_for_padding()) {
      if (contract.assumes(Assumption::finite_padding)) clear_padding();
      if (contract.assumes(Assumption::tight_padding)) trim();
    }
    if (!op.is_loss()) return;
    if (contract.takes(Form::blank_first)) move_blank_to(0);
    if (contract.takes(Form::blank_last)) move_blank_to(problem_.sizes().classes - 1);
    if (contract.takes(Form::no_grad_loss)) withhold_weights();
    if (contract.takes(Form::log_probs) && op.takes(names::logits) && problem_.options.normalize) apply_log_softmax();
    if (contract.takes(Form::fastemit_gradient_only)) add_fastemit_to_loss();
  }

  [[nodiscard]] const Problem& problem() const { return problem_; }

  [[nodiscard]] Outcome restored(Outcome outcome) const {
    const OpSpec& op = spec(problem_.op);
    for (auto& [name, tensor] : outcome.outputs) {
      const ArraySpec* array = op.find(name);
      if (array != nullptr && has_frames_first(*array, contract_)) tensor = with_first_axes_swapped(tensor);
    }
    // Misshapen outputs stay as they are, to be reported.
    if (!undos_.empty() && has_due_shapes(outcome.outputs)) {
      for (auto undo = undos_.rbegin(); undo != undos_.rend(); ++undo) (*undo)(outcome);
    }
    return outcome;
  }

 private:
  [[nodiscard]] bool is_valid_for_padding() const {
    const bool is_wanted =
        contract_.assumes(Assumption::finite_padding) || contract_.assumes(Assumption::tight_padding);
    return is_wanted && is_valid(problem_);
  }

  [[nodiscard]] bool has_due_shapes(const Arrays& outputs) const {
    return std::ranges::all_of(outputs, [&](const auto& entry) {
      const ArraySpec* array = spec(problem_.op).find(entry.first);
      return array != nullptr && entry.second.shape() == array->shape(problem_.sizes());
    });
  }

  void clear_padding() {
    if (has_non_finite(problem_, Region::padding)) problem_ = with_finite_values(problem_, Region::padding);
  }

  void trim() {
    if (!has_spare_padding(problem_)) return;
    undos_.emplace_back([op = problem_.op, sizes = problem_.sizes()](Outcome& outcome) {
      outcome.outputs = resize(op, outcome.outputs, sizes);
    });
    problem_ = trimmed(problem_);
  }

  void move_blank_to(Index place) {
    const Index classes = problem_.sizes().classes;
    const Index shift = (place - problem_.options.blank + classes) % classes;
    if (shift == 0) return;
    undos_.emplace_back([op = problem_.op, classes, shift](Outcome& outcome) {
      outcome.outputs = with_classes_shifted(op, outcome.outputs, classes, classes - shift);
    });
    problem_.inputs = with_classes_shifted(problem_.op, problem_.inputs, classes, shift);
    problem_.options.blank = place;
    Tensor& targets = problem_.inputs[names::targets] = problem_[names::targets].clone();
    for (Index i = 0; i < targets.size(); ++i) {
      const Index label = targets.integer(i);
      if (label >= 0 && label < classes) targets.set(i, static_cast<double>((label + shift) % classes));
    }
  }

  void withhold_weights() {
    undos_.emplace_back([weighted = problem_](Outcome& outcome) {
      for (auto& [name, tensor] : outcome.outputs) {
        if (spec(weighted.op).find(name)->role == Role::gradient)
          tensor = scaled_by_sequence(tensor, [&](Index b) { return weighted.grad_loss(b); });
      }
    });
    problem_.inputs.erase(names::grad_loss);
  }

  /// The padding is left as it is, for the candidate to deal with.
  void apply_log_softmax() {
    undos_.emplace_back([before = problem_](Outcome& outcome) {
      const auto gradient = outcome.outputs.find(names::grad);
      if (gradient != outcome.outputs.end()) gradient->second = through_log_softmax(before, gradient->second);
    });
    const Tensor logits = problem_[names::logits];
    Tensor log_probs = logits.clone();
    for_each_softmax(problem_,
                     [&](Index first, Index count) { log_probs.write(first, log_softmax_at(logits, first, count)); });
    problem_.inputs[names::logits] = log_probs;
    if (std::ranges::count(spec(problem_.op).options, "normalize") > 0) problem_.options.normalize = false;
  }

  void add_fastemit_to_loss() {
    undos_.emplace_back([boost = 1 + problem_.options.fastemit_lambda](Outcome& outcome) {
      const auto loss = outcome.outputs.find(names::loss);
      if (loss != outcome.outputs.end())
        loss->second = scaled_by_sequence(loss->second, [&](Index /*b*/) { return boost; });
      if (!outcome.reduced_loss) return;
      Tensor& sum = outcome.reduced_loss->value;
      sum = Tensor::of(sum.dtype(), {}, {boost * sum.get(0)});
    });
  }

  const Contract& contract_;
  Problem problem_;
  std::vector<Undo> undos_;
};

}  // namespace

Outcome run_under(const Contract& contract, Candidate& candidate, const Problem& problem, Conditions conditions) {
  const std::string why_not = obstacle(contract, problem);
  if (!why_not.empty()) return Outcome::failure(Outcome::Kind::unsupported, why_not);
  conditions.contract = contract;
  const Conversion conversion(contract, problem);
  return conversion.restored(candidate.run(conversion.problem(), conditions));
}

std::vector<Outcome> run_together_under(const Contract& contract, Candidate& candidate,
                                        const std::vector<Problem>& problems, Conditions conditions) {
  conditions.contract = contract;
  std::vector<Conversion> conversions;
  std::vector<Problem> converted;
  converted.reserve(problems.size());
  for (const Problem& problem : problems) converted.push_back(conversions.emplace_back(contract, problem).problem());
  std::vector<Outcome> outcomes = candidate.run_together(converted, conditions);
  for (std::size_t i = 0; i < outcomes.size(); ++i) outcomes[i] = conversions[i].restored(std::move(outcomes[i]));
  return outcomes;
}

Timing time_under(const Contract& contract, Candidate& candidate, const Problem& problem, double seconds) {
  return candidate.time(Conversion(contract, problem).problem(), {.contract = contract}, seconds);
}

}  // namespace losscheck
