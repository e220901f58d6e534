#include "reference/sequence.h"

#include <bit>

namespace losscheck::reference {

namespace {

LOSSCHECK_VECTOR_LOOP void subtract(const double* expected, const double* counts, double* __restrict gradient,
                                    Index size, double factor, double limit) {
  for (Index v = 0; v < size; ++v) {
    const double value = expected[v] - counts[v];
    const double at_least = value < -limit ? -limit : value;
    const double clamped = at_least > limit ? limit : at_least;
    gradient[v] = factor * clamped + 0.0;  // Adding 0 turns -0 into +0.
  }
}

/// How far rounding can lift the sum of a row of probabilities above 1: see docs/losses.md.
double rounding_slack(Dtype dtype, Index classes) {
  constexpr double largest_logsumexp = 64;
  const auto bits = static_cast<double>(std::bit_width(static_cast<std::uint64_t>(classes)));
  return largest_logsumexp * facts(working_dtype(dtype)).unit_roundoff + bits * facts(dtype).unit_roundoff;
}

}  // namespace

GradientWriter::GradientWriter(Answer& answer, const std::string& name) : gradient_(answer.outputs.at(name)) {
  if (answer.magnitudes.empty()) return;
  magnitudes_ = &answer.magnitudes.at(name);
  row_weights_ = &answer.row_weights.at(name);
}

void GradientWriter::write(Index first, const Eigen::ArrayXd& expected, const Eigen::ArrayXd& counts, double occupancy,
                           double factor, double clamp) {
  buffer_.resize(expected.size());
  subtract(expected.data(), counts.data(), buffer_.data(), buffer_.size(), factor, clamp > 0 ? clamp : HUGE_VAL);
  gradient_.write(first, as_span(buffer_));
  if (magnitudes_ == nullptr) return;
  buffer_ = std::abs(factor) * (expected.abs() + counts.abs());
  magnitudes_->write(first, as_span(buffer_));
  row_weights_->set(first / gradient_.shape().back(), std::abs(factor * occupancy));
}

Sequence::Sequence(const Problem& whole, const Request& asked, Answer& batch_answer, Index sequence)
    : problem(whole),
      options(whole.options),
      request(asked),
      answer(batch_answer),
      sizes(whole.sizes()),
      index(sequence),
      frames(whole.frames(sequence)),
      symbols(whole.symbols(sequence)),
      labels(whole.labels(sequence)),
      grad_loss(whole.grad_loss(sequence)) {}

bool Sequence::finish_loss(Scaled total) {
  auto loss = static_cast<double>(-total.log() * (1 + options.fastemit_lambda)) + 0.0;
  if (loss < 0 && cannot_be_negative()) loss = 0;
  if (loss == HUGE_VAL || loss > request.largest_loss) {
    answer.outputs.at(names::loss).set(index, options.zero_infinity ? 0 : HUGE_VAL);
    return false;
  }
  answer.outputs.at(names::loss).set(index, loss);
  if (!too_deep_ && std::abs(total.log()) <= deepest_resolved_score) return frames > 0 && wants_lattice();

  answer.unresolved[index] = 1;
  fill_with_nan(Role::gradient);
  fill_with_nan(Role::occupancy);
  if (request.observer != nullptr) request.observer->arc(index, static_cast<double>(total.log()), 1);
  return false;
}

void Sequence::finish_invalid() {
  answer.outputs.at(names::loss).set(index, std::numeric_limits<double>::quiet_NaN());
  fill_with_nan(Role::gradient);
}

Index Sequence::used_elements(const ArraySpec& array, const Shape& shape, Index row) const {
  if (array.role == Role::occupancy) return array.axes[2] == Axis::symbols ? symbols : symbols + 1;
  if (shape.size() == 3) return shape[2];
  return std::clamp<Index>(symbols + 1 - problem.window_start(index, row), 0, shape[2]) * shape[3];
}

void Sequence::fill_with_nan(Role role) {
  for (auto& [name, tensor] : answer.outputs) {
    const ArraySpec& array = *spec(problem.op).find(name);
    if (array.role != role) continue;
    const Shape strides = dense_strides(tensor.shape());
    const Index used_rows = array.axes[1] == Axis::frames ? frames : symbols + 1;
    for (Index row = 0; row < used_rows; ++row) {
      tensor.fill(index * strides[0] + row * strides[1], used_elements(array, tensor.shape(), row),
                  std::numeric_limits<double>::quiet_NaN());
    }
  }
}

bool Sequence::holds_log_probabilities() const {
  const Tensor& scores = problem[names::logits];
  const Shape strides = dense_strides(scores.shape());
  const double largest_sum = 1 + rounding_slack(scores.dtype(), sizes.classes);
  Eigen::ArrayXd row(sizes.classes);
  for (Index t = 0; t < frames; ++t) {
    const Index used = used_elements(*spec(problem.op).find(names::logits), scores.shape(), t);
    for (Index first = 0; first < used; first += sizes.classes) {
      scores.read(index * strides[0] + t * strides[1] + first, as_span(row));
      if (row.exp().sum() > largest_sum) return false;
    }
  }
  return true;
}

bool Sequence::cannot_be_negative() const {
  if (problem.keeps(Law::not_negative)) return true;
  return request.log_probabilities && options.delay_penalty == 0 && holds_log_probabilities();
}

void Sequence::store(const std::string& name, const Grid<double>& values) {
  const auto found = answer.outputs.find(name);
  if (found == answer.outputs.end()) return;
  const Shape& shape = found->second.shape();
  for (Index t = 0; t < values.rows(); ++t) {
    found->second.write((index * shape[1] + t) * shape[2],
                        {values.data() + t * values.cols(), static_cast<std::size_t>(values.cols())});
  }
}

void Sequence::store_logs(const std::string& name, const Grid<Scaled>& values) {
  if (request.stages) store(name, values.unaryExpr([](Scaled value) { return static_cast<double>(value.log()); }));
}

void Sequence::observe_arcs(const Grid<Scaled>& weights, const Grid<double>& occupancy) const {
  if (request.observer == nullptr) return;
  for (Index i = 0; i < occupancy.size(); ++i) {
    if (occupancy(i) < Observer::least_arc) continue;
    request.observer->arc(index, static_cast<double>(weights(i).log()), occupancy(i));
  }
}

void Sequence::observe_row(double occupancy, double offset, const Eigen::ArrayXd& probabilities) const {
  if (request.observer == nullptr || occupancy < Observer::least_row || !options.normalize) return;
  request.observer->row(index, occupancy, offset,
                        {probabilities.data(), static_cast<std::size_t>(probabilities.size())});
}

}  // namespace losscheck::reference
