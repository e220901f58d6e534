#pragma once

#include "harness/diagnosis/diagnosis.h"

namespace losscheck {

/// What the wrong elements of one output are like.
struct Wrong {
  Index count = 0;
  Index in_padding = 0;
  Index nan = 0;
  Shape lowest;  ///< Along each axis, the lowest index of any, and the highest.
  Shape highest;
};

/// A wrong answer, sorted out for the hypotheses to look at.
///
/// Hypotheses are tested on a *sample*: the worst sequence, which comes first, and a few more of the wrong ones. Where
/// the sequences cannot be told apart, as in a reduced loss, it is the whole batch in its own order.
class Inspection {
 public:
  Inspection(const Evidence& given, const BadSequences& sequences);

  /// True if every wrong element of every output is counted in `kind`.
  [[nodiscard]] bool all_wrong_are(Index Wrong::*kind) const;
  [[nodiscard]] bool has_loss() const { return got.contains(names::loss) || evidence.reduced_loss; }
  [[nodiscard]] bool is_loss_wrong() const { return is_reduced_loss_wrong_ || wrong.contains(names::loss); }
  [[nodiscard]] bool has_gradient() const;
  [[nodiscard]] std::vector<std::string> wrong_gradients() const;
  /// The wrong losses that belong to one sequence each: what was given, and what is right.
  [[nodiscard]] std::vector<std::pair<double, double>> wrong_losses() const;
  /// The largest finite error: in a gradient over its grad_loss, in a loss over its size or 1.
  [[nodiscard]] double relative_error() const;
  [[nodiscard]] bool is_affordable() const;

  /// True if the sample's output is `predicted` to within rounding, and much nearer to that than to the right answer.
  /// `scale` widens the budget, for a prediction that is so many times the right answer.
  [[nodiscard]] bool explains(const std::string& output, const Tensor& predicted, double scale = 1) const;
  /// The same for each gradient that the candidate gave.
  [[nodiscard]] bool explains_gradients(const Arrays& predicted, double scale = 1) const;

  const Evidence& evidence;
  const Problem& problem;
  const Sizes sizes;
  const BadSequences& bad;
  std::map<std::string, Wrong> wrong;  ///< The outputs with an element over budget, in the whole batch.

  std::vector<Index> sampled;  ///< The sequences of the sample.
  Problem sample;
  Arrays got;  ///< These two are the sample's.
  Arrays expected;

 private:
  [[nodiscard]] bool explains_reduced_loss(const Tensor& predicted, double scale) const;

  bool is_reduced_loss_wrong_ = false;
  Arrays allowed_;
};

}  // namespace losscheck
