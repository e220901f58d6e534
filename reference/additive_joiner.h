#pragma once

#include "reference/softmax.h"

namespace losscheck::reference {

/// Consecutive rows of a tensor, each normalised alone.
struct NormalisedRows {
  NormalisedRows() = default;
  NormalisedRows(const Tensor& tensor, Index first_row, Index count);

  Grid<long double> log_scores;
  Grid<double> probabilities;
  Eigen::ArrayXd offsets;
  bool valid = true;
};

/// softmax(left[i] + right[j]) for every pair of rows, without storing one.
/// Its normaliser is the dot product of the two rows' own softmaxes, so all of them take one matrix product.
/// Where the rows peak on different classes, that product loses its digits, and the pair is summed directly.
class AdditiveJoiner {
 public:
  AdditiveJoiner(const NormalisedRows& left, const NormalisedRows& right);

  [[nodiscard]] long double log_score(Index i, Index j, Index v) const {
    return left_.log_scores(i, v) + right_.log_scores(j, v) - log_normalisers_(i, j);
  }
  [[nodiscard]] Eigen::ArrayXd probabilities(Index i, Index j) const;
  [[nodiscard]] double offset(Index i, Index j) const {
    return left_.offsets[i] + right_.offsets[j] + std::abs(static_cast<double>(log_normalisers_(i, j)));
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
