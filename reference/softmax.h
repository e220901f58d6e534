#pragma once

#include "cases/tensor.h"
#include "reference/scaled.h"

namespace losscheck::reference {

/// One row of inputs and its softmax. The object is reused from row to row.
class Softmax {
 public:
  /// With `normalize` off, the inputs are log-scores already and all probabilities read 0.
  explicit Softmax(Index classes, bool normalize = true);

  /// Takes the row that starts at element `first`. The class `excluded`, if any, counts as masked.
  void load(const Tensor& tensor, Index first, Index excluded = -1);
  struct Normaliser {
    double largest;  ///< The largest input.
    double sum;      ///< The sum of exp(input - largest).
  };
  [[nodiscard]] Normaliser normaliser() const { return {.largest = largest_, .sum = sum_}; }
  /// Takes a valid row again, in one pass.
  void reload(const Tensor& tensor, Index first, Normaliser known);
  void assign(const Eigen::ArrayXd& inputs);

  /// False if an input is NaN or +inf.
  [[nodiscard]] bool is_valid() const { return valid_; }
  /// All 0 in a wholly masked row.
  [[nodiscard]] const Eigen::ArrayXd& probabilities() const { return probabilities_; }
  /// The size of the row's logsumexp.
  [[nodiscard]] double offset() const;
  [[nodiscard]] Score log_score(Index v) const;
  [[nodiscard]] const Eigen::ArrayXd& inputs() const { return inputs_; }
  /// exp(log_score(v)), to full relative precision however small.
  [[nodiscard]] Scaled weight(Index v) const;

 private:
  void normalise();

  Eigen::ArrayXd inputs_;         ///< [classes]
  Eigen::ArrayXd probabilities_;  ///< [classes]
  double largest_ = 0;
  double sum_ = 1;
  bool normalize_;
  bool valid_ = true;
};

/// True if `input` can be a logit: anything but NaN and +inf.
[[nodiscard]] inline bool is_valid_input(double input) { return input < std::numeric_limits<double>::infinity(); }

}  // namespace losscheck::reference
