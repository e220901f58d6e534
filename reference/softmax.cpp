#include "reference/softmax.h"

namespace losscheck::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// In blocks, so that the error does not grow with the vocabulary.
double accurate_sum(const Eigen::ArrayXd& terms) {
  constexpr Index block = 128;
  long double sum = 0;
  for (Index first = 0; first < terms.size(); first += block) {
    sum += terms.segment(first, std::min(block, terms.size() - first)).sum();
  }
  return static_cast<double>(sum);
}

}  // namespace

Softmax::Softmax(Index classes, bool normalize)
    : inputs_(classes), probabilities_(Eigen::ArrayXd::Zero(classes)), normalize_(normalize) {}

void Softmax::load(const Tensor& tensor, Index first, Index excluded) {
  tensor.read(first, {inputs_.data(), static_cast<std::size_t>(inputs_.size())});
  if (excluded >= 0) inputs_[excluded] = -infinity;
  normalise();
}

void Softmax::assign(const Eigen::ArrayXd& inputs) {
  inputs_ = inputs;
  normalise();
}

void Softmax::normalise() {
  Index invalid = 0;
  for (const double input : inputs_) invalid += is_valid_input(input) ? 0 : 1;
  valid_ = invalid == 0;
  if (!normalize_) return;
  largest_ = inputs_.maxCoeff();
  if (!valid_ || largest_ == -infinity) {
    largest_ = 0;
    sum_ = 1;
    probabilities_.setZero();
    return;
  }
  // Eigen's vector exp never returns 0, and is slow on subnormal results: cut the tail off by hand.
  constexpr double cutoff = -600;
  constexpr double above_cutoff = 1e-260;
  probabilities_ = (inputs_ - largest_).max(cutoff).exp();
  sum_ = accurate_sum(probabilities_);
  const double inverse = 1 / sum_;
  for (double& probability : probabilities_) probability = probability < above_cutoff ? 0 : probability * inverse;
}

double Softmax::offset() const { return std::abs(largest_ + std::log(sum_)); }

long double Softmax::log_score(Index v) const {
  return static_cast<long double>(inputs_[v]) - largest_ - std::log(sum_);
}

Scaled Softmax::weight(Index v) const {
  const double probability = probabilities_[v];
  if (probability < 0x1p-380) return Scaled::exp(log_score(v));
  // Restores what the subtraction of the largest input rounded away (Knuth's two-sum).
  const double difference = inputs_[v] - largest_;
  const double taken = inputs_[v] - difference;
  const double lost = (inputs_[v] - (difference + taken)) + (taken - largest_);
  return Scaled(std::fma(probability, lost, probability));
}

}  // namespace losscheck::reference
