#pragma once

#include <functional>
#include <optional>

#include "reference/resolution.h"
#include "reference/softmax.h"

namespace losscheck::reference {

/// Writes the rows of one gradient, and their magnitudes if those were asked for.
class GradientWriter {
 public:
  GradientWriter(Answer& answer, const std::string& name);

  /// Stores factor * clamp(expected - counts) from element `first` on. `occupancy` is the row's n.
  /// `expected` and `counts` are one row each, [V]. A `clamp` of 0 means none.
  void write(Index first, const Eigen::ArrayXd& expected, const Eigen::ArrayXd& counts, double occupancy, double factor,
             double clamp = 0);

 private:
  Tensor& gradient_;
  Tensor* magnitudes_ = nullptr;
  Tensor* row_weights_ = nullptr;
  Eigen::ArrayXd buffer_;
};

/// One sequence of a loss, and its part of the answer. Outputs start as zeros, which is right for padding.
class Sequence {
 public:
  Sequence(const Problem& whole, const Request& asked, Answer& batch_answer, Index sequence);

  /// Must see every arc that may weigh more than 1, before `finish_loss`.
  void check_weight(Scaled weight) {
    // Large positive scores could cancel in the total, and so hide how large the partial sums are.
    if (weight.rough_log() * static_cast<double>(frames + symbols) > deepest_resolved_score) mark_unresolved();
  }
  void mark_unresolved() { too_deep_ = true; }
  /// Stores the loss for the total weight of all paths. Returns true if there is more to do: a gradient or the like.
  bool finish_loss(Scaled total);
  /// A NaN or +inf input: the loss is NaN, and so is the gradient outside the padding.
  void finish_invalid();

  /// Stores `values` in the top left corner of this sequence's slice of an output, if that was asked for.
  void store(const std::string& name, const Grid<double>& values);
  void store_logs(const std::string& name, const Grid<Scaled>& values);

  /// `weights` and `occupancy` have one shape, with an element for each arc. `probabilities` is [V].
  void observe_arcs(const Grid<Scaled>& weights, const Grid<double>& occupancy) const;
  void observe_row(double occupancy, double offset, const Eigen::ArrayXd& probabilities) const;

  [[nodiscard]] bool wants_lattice() const { return request.gradient || answer.outputs.size() > 1; }

  const Problem& problem;
  const Options& options;
  const Request& request;
  Answer& answer;
  const Sizes sizes;
  const Index index;
  const Index frames;               ///< T_b
  const Index symbols;              ///< U_b
  const std::vector<Index> labels;  ///< [U_b]
  const double grad_loss;

 private:
  /// The elements of one frame or position, in an array with this spec and shape, that are no padding.
  [[nodiscard]] Index used_elements(const ArraySpec& array, const Shape& shape, Index row) const;
  void fill_with_nan(Role role);
  [[nodiscard]] bool holds_log_probabilities() const;
  [[nodiscard]] bool cannot_be_negative() const;

  bool too_deep_ = false;
};

void solve_ctc(Sequence& sequence);
/// Full and pruned.
void solve_rnnt(Sequence& sequence);
void solve_tdt(Sequence& sequence);
void solve_multi_blank(Sequence& sequence);

/// These take a whole batch.
void solve_simple(const Problem& problem, const Request& request, Answer& answer);
void solve_ranges(const Problem& problem, const Request& request, Answer& answer);
void solve_gather(const Problem& problem, const Request& request, Answer& answer);

/// Calls `work(b)` for each sequence, in parallel.
void for_each_sequence(const Problem& problem, const std::function<void(Index)>& work);

[[nodiscard]] inline std::span<double> as_span(Eigen::ArrayXd& values) {
  return {values.data(), static_cast<std::size_t>(values.size())};
}

}  // namespace losscheck::reference
