#pragma once

#include "reference/reference.h"

namespace losscheck {

/// What the reference's lattice says about how much rounding each sequence can suffer. See docs/budgets.md.
class Conditioning final : public reference::Observer {
 public:
  Conditioning(const Problem& problem, bool measure_rounding);

  void arc(Index sequence, double score, double occupancy) override;
  void row(Index sequence, double occupancy, double offset, std::span<const double> probabilities) override;

  /// The sum of occupancy * |score| over the arcs.
  [[nodiscard]] double cost(Index sequence) const { return sequences_[sequence].cost; }
  /// Some recursions take one arc's share as 1 minus the other's, so a light arc inherits a heavy one's rounding.
  /// A light path collects these from every step that it runs beside the heavy one.
  [[nodiscard]] double inherited(Index sequence, double log_total) const;
  /// E: a bound on the error of log Z in any correct log-space implementation. Needs `measure_rounding`.
  [[nodiscard]] double drift(Index sequence, double log_total) const;

 private:
  /// u * M: what one step of a log-space recursion rounds by.
  [[nodiscard]] double step_rounding(Index sequence, double log_total) const;

  struct Weighted {
    double value;
    double weight;
  };
  struct Sequence {
    double steps = 0;
    double cost = 0;
    double mean_score = 0;
    double entropy = 0;
    double row_rounding = 0;
    std::vector<Weighted> arcs;
  };

  static double pile(const std::vector<Weighted>& items, double bin_width);

  std::vector<Sequence> sequences_;
  double unit_roundoff_;
  bool is_probability_;
  bool measure_rounding_;
};

}  // namespace losscheck
