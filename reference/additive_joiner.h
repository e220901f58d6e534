#pragma once

#include "reference/softmax.h"

namespace losscheck::reference {

/// Consecutive rows of a tensor, each normalised alone.
struct NormalisedRows {
  NormalisedRows() = default;
  NormalisedRows(const Tensor& tensor, Index first_row, Index count);

  [[nodiscard]] long double log_score(Index i, Index v) const {
    return inputs(i, v) - shifts[i] - log_sums[i] + low_bits[v];
  }
  [[nodiscard]] Eigen::Array<long double, 1, Eigen::Dynamic> log_scores(Index i) const {
    return inputs.row(i).cast<long double>() - shifts[i] - log_sums[i] + low_bits.cast<long double>().transpose();
  }
  [[nodiscard]] double offset(Index i) const { return std::abs(static_cast<double>(shifts[i] + log_sums[i])); }

  Grid<double> inputs;
  Eigen::ArrayXd low_bits;  ///< What a single row's inputs lost in being rounded to double.
  Grid<double> probabilities;
  std::vector<long double> shifts;
  std::vector<long double> log_sums;
  bool valid = true;
};

/// softmax(left[i] + right[j]) for every pair of rows, without storing one.
/// Its normaliser is the dot product of the two rows' own softmaxes, so all of them take one matrix product.
/// Where the rows peak on different classes, that product loses its digits, and the pair is summed directly.
class AdditiveJoiner {
 public:
  AdditiveJoiner(const NormalisedRows& left, const NormalisedRows& right);

  [[nodiscard]] long double log_score(Index i, Index j, Index v) const {
    return left_.log_score(i, v) + right_.log_score(j, v) - log_normalisers_(i, j);
  }
  [[nodiscard]] Eigen::ArrayXd probabilities(Index i, Index j) const;
  [[nodiscard]] double offset(Index i, Index j) const {
    return left_.offset(i) + right_.offset(j) + std::abs(static_cast<double>(log_normalisers_(i, j)));
  }

  /// Adds weights(i, j) * softmax(i, j), over all pairs, to row i of `left_sums` and to row j of `right_sums`.
  void accumulate(const Grid<double>& weights, Grid<double>& left_sums, Grid<double>& right_sums) const;

 private:
  static constexpr double least_product = 1e-12;

  const NormalisedRows& left_;
  const NormalisedRows& right_;
  Grid<double> products_;
  Grid<long double> log_normalisers_;
};

}  // namespace losscheck::reference
