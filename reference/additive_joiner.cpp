#include "reference/additive_joiner.h"

namespace losscheck::reference {

NormalisedRows::NormalisedRows(const Tensor& tensor, Index first_row, Index count) {
  const Index classes = tensor.shape().back();
  low_bits.setZero(classes);
  inputs.resize(count, classes);
  probabilities.resize(count, classes);
  Softmax row(classes);
  for (Index i = 0; i < count; ++i) {
    row.load(tensor, (first_row + i) * classes);
    valid = valid && row.is_valid();
    inputs.row(i) = row.inputs();
    probabilities.row(i) = row.probabilities();
    shifts.push_back(row.normaliser().largest);
    log_sums.push_back(std::log(row.normaliser().sum));
  }
}

AdditiveJoiner::AdditiveJoiner(const NormalisedRows& left, const NormalisedRows& right)
    : left_(left),
      right_(right),
      products_(left.probabilities.matrix() * right.probabilities.matrix().transpose()),
      log_normalisers_(products_.rows(), products_.cols()) {
  for (Index i = 0; i < products_.rows(); ++i) {
    for (Index j = 0; j < products_.cols(); ++j) {
      if (products_(i, j) >= least_product) {
        log_normalisers_(i, j) = std::log(products_(i, j));
        continue;
      }
      const Score sum = log_sum_exp(left.inputs.cols(), [&](Index v) { return term(i, j, v); });
      // A wholly masked pair gets 0, so that its scores stay at -inf.
      log_normalisers_(i, j) = std::isinf(sum.high()) ? 0 : sum;
    }
  }
}

bool AdditiveJoiner::is_resolved() const {
  constexpr double largest_low_part = 0x1p12;
  return log_normalisers_.unaryExpr([](Score sum) { return std::abs(sum.low()) <= largest_low_part; }).all();
}

Eigen::ArrayXd AdditiveJoiner::probabilities(Index i, Index j) const {
  if (products_(i, j) >= least_product)
    return left_.probabilities.row(i) * right_.probabilities.row(j) / products_(i, j);
  return Eigen::ArrayXd::NullaryExpr(left_.inputs.cols(), [&](Index v) { return std::exp(log_score(i, j, v).high()); });
}

void AdditiveJoiner::accumulate(const Grid<double>& weights, Grid<double>& left_sums, Grid<double>& right_sums) const {
  const Grid<double> scaled = (products_ >= least_product).select(weights / products_, 0);
  const Grid<double> over_right = scaled.matrix() * right_.probabilities.matrix();
  const Grid<double> over_left = scaled.matrix().transpose() * left_.probabilities.matrix();
  left_sums += left_.probabilities * over_right;
  right_sums += right_.probabilities * over_left;
  for (Index i = 0; i < products_.rows(); ++i) {
    for (Index j = 0; j < products_.cols(); ++j) {
      if (products_(i, j) >= least_product || weights(i, j) == 0) continue;
      const Eigen::ArrayXd share = weights(i, j) * probabilities(i, j);
      left_sums.row(i) += share.transpose();
      right_sums.row(j) += share.transpose();
    }
  }
}

}  // namespace losscheck::reference
