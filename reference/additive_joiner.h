#pragma once

#include "reference/softmax.h"

namespace losscheck::reference {

/// Consecutive rows of a tensor, each normalised alone.
struct NormalisedRows {
  NormalisedRows() = default;
  NormalisedRows(const Tensor& tensor, Index first_row, Index count);

  [[nodiscard]] Score log_score(Index i, Index v) const {
    return Score(inputs(i, v)) - shifts[i] + (low_bits[v] - log_sums[i]);
  }
  [[nodiscard]] double offset(Index i) const { return std::abs(shifts[i] + log_sums[i]); }

  Grid<double> inputs;           ///< [count, V]
  Eigen::ArrayXd low_bits;       ///< [V]: what a single row's inputs lost in being rounded to double.
  Grid<double> probabilities;    ///< [count, V]
  std::vector<double> shifts;    ///< [count]: each row's largest input.
  std::vector<double> log_sums;  ///< [count]: the log of the sum of exp(input - shift).
  bool valid = true;
};

/// softmax(left[i] + right[j]) for every pair of rows, without storing one.
/// Its normaliser is the dot product of the two rows' own softmaxes, so all of them take one matrix product.
/// Where the rows peak on different classes, that product loses its digits, and the pair is summed directly.
class AdditiveJoiner {
 public:
  AdditiveJoiner(const NormalisedRows& left, const NormalisedRows& right);

  [[nodiscard]] Score log_score(Index i, Index j, Index v) const { return term(i, j, v) - log_normalisers_(i, j); }
  /// False if a normaliser is the sum of two different huge masks, which leaves a Score no digits for the logits.
  [[nodiscard]] bool is_resolved() const;
  [[nodiscard]] Eigen::ArrayXd probabilities(Index i, Index j) const;
  [[nodiscard]] double offset(Index i, Index j) const {
    return left_.offset(i) + right_.offset(j) + std::abs(log_normalisers_(i, j).high());
  }

  /// Adds weights(i, j) * softmax(i, j), over all pairs, to row i of `left_sums` and to row j of `right_sums`.
  /// The shapes are [left rows, right rows], [left rows, V] and [right rows, V].
  void accumulate(const Grid<double>& weights, Grid<double>& left_sums, Grid<double>& right_sums) const;

 private:
  static constexpr double least_product = 1e-12;

  [[nodiscard]] Score term(Index i, Index j, Index v) const { return left_.log_score(i, v) + right_.log_score(j, v); }

  const NormalisedRows& left_;
  const NormalisedRows& right_;
  Grid<double> products_;        ///< [left rows, right rows]
  Grid<Score> log_normalisers_;  ///< [left rows, right rows]
};

}  // namespace losscheck::reference
