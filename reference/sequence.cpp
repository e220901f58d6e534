#include "reference/sequence.h"

namespace losscheck::reference {

namespace {

LOSSCHECK_VECTOR_LOOP void subtract(const double* expected, const double* counts, double* __restrict gradient,
                                    Index size, double factor, double limit) {
  for (Index v = 0; v < size; ++v) {
    const double value = expected[v] - counts[v];
    gradient[v] = factor * (value > limit    ? limit
                            : value < -limit ? -limit
                                             : value) +
                  0.0;  // Adding 0 turns -0 into +0.
  }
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
  if (problem.is_probability()) loss = std::max(loss, 0.0);
  answer.outputs.at("loss").set(index, total.is_zero() && options.zero_infinity ? 0 : loss);
  return !total.is_zero() && frames > 0 && wants_lattice();
}

void Sequence::finish_invalid() {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  answer.outputs.at("loss").set(index, nan);
  for (auto& [name, tensor] : answer.outputs) {
    const ArraySpec& array = *spec(problem.op).find(name);
    if (array.role != Role::gradient) continue;
    const Shape strides = dense_strides(tensor.shape());
    for (Index row = 0; row < (array.axes[1] == 'T' ? frames : symbols + 1); ++row) {
      const Index positions = strides.size() == 3 ? 1 : symbols + 1 - problem.window_start(index, row);
      tensor.fill(index * strides[0] + row * strides[1],
                  std::clamp<Index>(positions * tensor.shape().back(), 0, strides[1]), nan);
    }
  }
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
  for (Index i = 0; request.observer != nullptr && i < occupancy.size(); ++i) {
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
