#include "cases/problem.h"

#include <algorithm>

#include "cases/errors.h"

namespace losscheck {
namespace {

/// `sizes.durations` is known already.
void take_size(Axis axis, Index size, Sizes& sizes) {
  switch (axis) {
    case Axis::batch: sizes.batch = size; break;
    case Axis::frames: sizes.frames = size; break;
    case Axis::symbols: sizes.symbols = size; break;
    case Axis::positions: sizes.symbols = size - 1; break;
    case Axis::classes: sizes.classes = size; break;
    case Axis::classes_and_durations: sizes.classes = size - sizes.durations; break;
    case Axis::width: sizes.width = size; break;
    default: break;
  }
}

}  // namespace

Sizes Problem::sizes() const {
  const OpSpec& described = spec(op);
  Sizes sizes;
  if (const ArraySpec* array = described.input_with(Axis::durations)) sizes.durations = inputs.at(array->name).size();
  // Where inputs disagree on a size, that of the first counts, so it is taken last. `validate` then names the others.
  for (auto array = described.inputs.rbegin(); array != described.inputs.rend(); ++array) {
    const auto found = inputs.find(array->name);
    if (found == inputs.end()) continue;
    for (std::size_t i = 0; i < array->axes.size(); ++i) take_size(array->axes[i], found->second.shape()[i], sizes);
  }
  if (described.output_width != nullptr) sizes.width = described.output_width(*this);
  return sizes;
}

Index Problem::frames(Index sequence) const {
  const auto lengths = inputs.find(names::input_lengths);
  return lengths == inputs.end() ? sizes().frames : lengths->second.integer(sequence);
}

Index Problem::symbols(Index sequence) const {
  const auto lengths = inputs.find(names::target_lengths);
  return lengths == inputs.end() ? sizes().symbols : lengths->second.integer(sequence);
}

std::vector<Index> Problem::labels(Index sequence) const {
  const Tensor& targets = inputs.at(names::targets);
  std::vector<Index> labels(symbols(sequence));
  for (Index u = 0; u < std::ssize(labels); ++u) labels[u] = targets.integer(sequence * targets.shape()[1] + u);
  return labels;
}

std::vector<Index> Problem::durations() const {
  const ArraySpec* array = spec(op).input_with(Axis::durations);
  if (array == nullptr) return {};
  const Tensor& given = inputs.at(array->name);
  std::vector<Index> values(given.size());
  for (Index i = 0; i < given.size(); ++i) values[i] = given.integer(i);
  return values;
}

double Problem::grad_loss(Index sequence) const {
  const auto found = inputs.find(names::grad_loss);
  return found == inputs.end() ? 1 : found->second.get(sequence);
}

Index Problem::window_start(Index sequence, Index frame) const {
  const auto ranges = inputs.find(names::ranges);
  if (ranges == inputs.end()) return 0;
  const Shape& shape = ranges->second.shape();
  return ranges->second.integer((sequence * shape[1] + frame) * shape[2]);
}

bool Problem::keeps(Law law) const {
  if (law == Law::independent_sequences && spec(op).couples_batch) return false;
  return std::ranges::none_of(all_options(), [&](const OptionSpec& option) {
    return std::ranges::count(option.switches_off, law) > 0 && option.is_changed_in(options);
  });
}

bool Problem::is_shared(const ArraySpec& array) const {
  const std::string& input = array.role == Role::gradient ? array.gradient_of : array.name;
  return std::ranges::any_of(all_options(), [&](const OptionSpec& option) {
    return option.shared_input == input && option.is_changed_in(options);
  });
}

Blanks Problem::blanks() const { return {options.blank, spec(op).lattice.blank_count(sizes())}; }

void count_blank_from_end(Options& options, Index classes) {
  if (options.blank < 0 && options.blank >= -classes) options.blank += classes;
}

void count_blank_from_end(Problem& problem) {
  if (problem.options.blank >= 0) return;
  validate_arrays(problem);
  count_blank_from_end(problem.options, problem.sizes().classes);
}

}  // namespace losscheck
