#include "harness/candidates/arrangement.h"

#include <numeric>

namespace losscheck {
namespace {

Tensor concatenated_targets(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  std::vector<double> labels;
  for (Index b = 0; b < sizes.batch; ++b) {
    const std::vector<double> row = slice_of(problem[names::targets], b);
    // `bad_input` gives lengths that are out of bounds.
    labels.insert(labels.end(), row.begin(), row.begin() + std::clamp<Index>(problem.symbols(b), 0, sizes.symbols));
  }
  return Tensor::of(Dtype::int32, {std::ssize(labels)}, labels);
}

Tensor as_fractions(const Tensor& lengths, Index padded) {
  std::vector<double> fractions = lengths.values();
  for (double& fraction : fractions) fraction /= static_cast<double>(std::max<Index>(padded, 1));
  return Tensor::of(Dtype::float32, lengths.shape(), fractions);
}

}  // namespace

bool has_frames_first(const ArraySpec& array, const Contract& contract) {
  const bool is_score = array.role == Role::data || array.role == Role::gradient || array.role == Role::copy;
  return contract.takes(Form::time_major) && is_score && array.has(Axis::frames);
}

Tensor with_first_axes_swapped(const Tensor& tensor) {
  std::vector<std::size_t> order(tensor.shape().size());
  if (order.size() < 2) return tensor;
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[0], order[1]);
  return tensor.transposed(order);
}

Arrays arranged_inputs(const Problem& problem, const Conditions& conditions) {
  const Contract& contract = conditions.contract;
  Arrays inputs = with_grad_loss(problem).inputs;
  if (contract.takes(Form::flat_targets) && inputs.contains(names::targets))
    inputs[names::targets] = concatenated_targets(problem);
  if (contract.takes(Form::relative_lengths) && problem.has_lengths()) {
    inputs[names::input_lengths] = as_fractions(problem[names::input_lengths], problem.sizes().frames);
    inputs[names::target_lengths] = as_fractions(problem[names::target_lengths], problem.sizes().symbols);
  }
  const bool is_wide = contract.takes(Form::int64) || conditions.layout == Layout::wide_indices;
  for (auto& [name, tensor] : inputs) {
    if (has_frames_first(*spec(problem.op).find(name), contract)) tensor = with_first_axes_swapped(tensor);
    if (is_wide && is_integer(tensor.dtype())) tensor = tensor.as(Dtype::int64);
  }
  return inputs;
}

bool stays_on_host(const std::string& input, const Tensor& values, const Conditions& conditions) {
  const bool is_length = input == names::input_lengths || input == names::target_lengths;
  if (is_length && conditions.contract.takes(Form::host_lengths)) return true;
  if (input == names::targets && conditions.contract.takes(Form::host_targets)) return true;
  return is_integer(values.dtype()) && conditions.layout == Layout::host_indices;
}

}  // namespace losscheck
