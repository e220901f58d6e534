#include "reference/softmax.h"

#include <array>
#include <bit>

namespace losscheck::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// exp(x) for x <= 0, to within an ulp, and 0 from -700 down. (Eigen's is slower, and never reaches 0.)
///
///   exp(x) = 2^doublings * exp(rest),   doublings = round(x / ln 2),   rest = x - doublings * ln 2
inline double exp_of_negative(double x) {
  constexpr double shifter = 0x1.8p52;  // Adding it rounds to a whole number, and leaves that in the lowest bits.
  constexpr unsigned fraction_bits = 52;
  constexpr double lowest_input = -700;
  constexpr std::array<double, 14> series = [] {
    std::array<double, 14> terms{1};
    for (std::size_t n = 1; n < terms.size(); ++n) terms[n] = terms[n - 1] / static_cast<double>(n);
    return terms;
  }();
  const double shifted = x * M_LOG2E + shifter;
  const double doublings = shifted - shifter;
  const double rest = std::fma(-doublings, ln2_low, std::fma(-doublings, M_LN2, x));
  double power = series.back();
#pragma GCC unroll 16
  for (std::size_t n = series.size() - 1; n > 0; --n) power = std::fma(power, rest, series[n - 1]);
  const std::uint64_t exponent_bits = std::bit_cast<std::uint64_t>(shifted) << fraction_bits;
  const auto scaled = std::bit_cast<double>(std::bit_cast<std::uint64_t>(power) + exponent_bits);
  return x > lowest_input ? scaled : 0;
}

LOSSCHECK_VECTOR_LOOP void exponentiate(const double* __restrict inputs, double* __restrict powers, Index count,
                                        double shift, double factor) {
  for (Index v = 0; v < count; ++v) powers[v] = exp_of_negative(inputs[v] - shift) * factor;
}

LOSSCHECK_VECTOR_LOOP bool all_valid(const double* inputs, Index count) {
  Index invalid = 0;
  for (Index v = 0; v < count; ++v) invalid += is_valid_input(inputs[v]) ? 0 : 1;
  return invalid == 0;
}

/// In blocks, so that the error does not grow with the vocabulary.
double accurate_sum(const Eigen::ArrayXd& terms) {
  constexpr Index block = 128;
  long double sum = 0;
  for (Index first = 0; first < terms.size(); first += block)
    sum += terms.segment(first, std::min(block, terms.size() - first)).sum();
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

void Softmax::reload(const Tensor& tensor, Index first, Normaliser known) {
  tensor.read(first, {inputs_.data(), static_cast<std::size_t>(inputs_.size())});
  largest_ = known.largest;
  sum_ = known.sum;
  if (normalize_) exponentiate(inputs_.data(), probabilities_.data(), inputs_.size(), largest_, 1 / sum_);
}

void Softmax::assign(const Eigen::ArrayXd& inputs) {
  inputs_ = inputs;
  normalise();
}

void Softmax::normalise() {
  valid_ = all_valid(inputs_.data(), inputs_.size());
  if (!normalize_) return;
  largest_ = inputs_.maxCoeff();
  if (!valid_ || largest_ == -infinity) {
    largest_ = 0;
    sum_ = 1;
    probabilities_.setZero();
    return;
  }
  exponentiate(inputs_.data(), probabilities_.data(), inputs_.size(), largest_, 1);
  sum_ = accurate_sum(probabilities_);
  probabilities_ *= 1 / sum_;
}

double Softmax::offset() const { return std::abs(largest_ + std::log(sum_)); }

Score Softmax::log_score(Index v) const { return Score(inputs_[v]) - largest_ - std::log(sum_); }

Scaled Softmax::weight(Index v) const {
  const double probability = probabilities_[v];
  constexpr double least_plain_probability = 0x1p-380;  // Just inside what the constructor of Scaled takes.
  if (probability < least_plain_probability) return Scaled::exp(log_score(v));
  // Restores what the subtraction of the largest input rounded away (Knuth's two-sum).
  const double difference = inputs_[v] - largest_;
  const double taken = inputs_[v] - difference;
  const double lost = (inputs_[v] - (difference + taken)) + (taken - largest_);
  return Scaled(std::fma(probability, lost, probability));
}

}  // namespace losscheck::reference
