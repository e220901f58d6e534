#pragma once

#include "reference/reference.h"

namespace losscheck {

/// What the reference's lattice says about how much rounding each sequence can suffer. docs/budgets.md has the reasons.
///
/// Below, u is the unit roundoff, N the number of steps in a path, g an arc's occupancy, and log Z = -loss. All but
/// `cost` need `measure_rounding`.
class Conditioning final : public reference::Observer {
 public:
  /// `working` is the type that the candidate computes in.
  Conditioning(const Problem& problem, bool measure_rounding, Dtype working);

  [[nodiscard]] Dtype working() const { return working_; }

  void arc(Index sequence, double score, double occupancy) override;
  void row(Index sequence, double occupancy, double offset, std::span<const double> probabilities) override;

  /// The sum of g |score| over the arcs.
  [[nodiscard]] double cost(Index sequence) const { return sequences_[sequence].cost; }

  /// A bound on the error of log Z in any correct log-space implementation:
  ///
  ///   E = u (1.25 M (sqrt(N) + K + N / 32) + 2 R) + N F
  ///
  /// M is the typical size of alpha and beta, K the rounding of equal scores, and R that of the softmaxes. F is the
  /// absolute error of one log(1 + exp(x)) with CUDA's fast float32 functions, which may have one sign throughout.
  [[nodiscard]] double drift(Index sequence, double log_total) const;

  /// An absolute error that any transducer's occupancy may have, however small that is:
  ///
  ///   u M max(2, sqrt(N))
  ///
  /// Some recursions take one arc's share of a node as 1 minus the other's. The smaller share then has the absolute
  /// error of the larger one, and these errors add up along a path as a random walk.
  [[nodiscard]] double complement_rounding(Index sequence, double log_total) const;

  /// A term of a sum, and how often it is added, on average over the paths.
  struct Addend {
    double value;
    double weight;
  };

 private:
  /// u M: what one step of a log-space recursion rounds by.
  [[nodiscard]] double step_rounding(Index sequence, double log_total) const;

  struct Sequence {
    double steps = 0;             ///< N
    double cost = 0;              ///< The sum of g |score|.
    double mean_score = 0;        ///< The sum of g score.
    double entropy = 0;           ///< The sum of -g log g.
    double softmax_rounding = 0;  ///< R
    std::vector<Addend> arcs;
  };

  std::vector<Sequence> sequences_;
  Dtype working_;
  double unit_roundoff_;
  bool is_probability_;
  bool measure_rounding_;
};

}  // namespace losscheck
