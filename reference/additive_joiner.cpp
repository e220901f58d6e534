#include "reference/additive_joiner.h"

namespace losscheck::reference {
namespace {

/// 0 for a wholly masked row, whose scores then stay at -inf.
long double log_sum_exp(const Eigen::Array<long double, 1, Eigen::Dynamic>& scores) {
  const long double largest = scores.maxCoeff();
  if (std::isinf(largest)) return 0;
  long double sum = 0;
  for (const long double score : scores) sum += std::exp(static_cast<double>(score - largest));
  return largest + std::log(sum);
}

}  // namespace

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
    shifts.push_back(row.normaliser().first);
    log_sums.push_back(std::log(row.normaliser().second));
  }
}

AdditiveJoiner::AdditiveJoiner(const NormalisedRows& left, const NormalisedRows& right)
    : left_(left),
      right_(right),
      products_(left.probabilities.matrix() * right.probabilities.matrix().transpose()),
      log_normalisers_(products_.rows(), products_.cols()) {
  for (Index i = 0; i < products_.rows(); ++i) {
    for (Index j = 0; j < products_.cols(); ++j) {
      log_normalisers_(i, j) = products_(i, j) >= least_product ? std::log(products_(i, j))
                                                                : log_sum_exp(left.log_scores(i) + right.log_scores(j));
    }
  }
}

Eigen::ArrayXd AdditiveJoiner::probabilities(Index i, Index j) const {
  if (products_(i, j) >= least_product)
    return left_.probabilities.row(i) * right_.probabilities.row(j) / products_(i, j);
  return (left_.log_scores(i) + right_.log_scores(j) - log_normalisers_(i, j)).unaryExpr([](long double score) {
    return std::exp(static_cast<double>(score));
  });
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
