#pragma once

#include <map>

#include "harness/diagnosis/trigger_search.h"

namespace losscheck {

/// Finds the triggers of one candidate's findings. A search takes many calls, so each finding is first tested for the
/// triggers that earlier ones had.
class TriggerFinder {
 public:
  static constexpr double default_seconds = 90;

  /// It starts no search once its searches have taken `seconds` in all.
  explicit TriggerFinder(double seconds = default_seconds) : time_left_(seconds) {}

  /// Fills in the triggers of `finding`, which is about `call`. `trial` is on the same candidate, and only calls it.
  void explain(Trial& trial, const Call& call, Finding& finding);

 private:
  /// What findings have in common if one's triggers are worth trying on the other.
  using Likeness = std::string;

  [[nodiscard]] std::optional<Needs> recall(Experiment& experiment, const Likeness& likeness, Op op) const;
  [[nodiscard]] bool needs_earlier_calls(Trial& trial, const Call& call, const Finding& finding);
  [[nodiscard]] Needs search(Trial& trial, const Call& call, const Finding& finding);

  std::map<Likeness, std::vector<Needs>> known_;
  std::map<std::pair<Likeness, Op>, Needs> general_;  ///< Failures on any input.
  std::map<std::pair<Likeness, Op>, int> searches_in_vain_;
  int found_without_state_ = 0;
  int found_with_state_ = 0;
  std::chrono::duration<double> time_left_;
};

}  // namespace losscheck
