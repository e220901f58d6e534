#pragma once

#include "reports/record.h"

/// A run in words: shared by the terminal and the Markdown summary.
namespace losscheck {

/// The divergences that one fault seems to have caused, smallest problem first.
struct DivergenceGroup {
  std::vector<std::pair<const TrialRecord*, const Divergence*>> members;

  [[nodiscard]] std::string heading() const;
  /// The smallest example in full, and the names of the other cases.
  [[nodiscard]] std::string paragraph() const;
};
[[nodiscard]] std::vector<DivergenceGroup> group_divergences(const RunRecord& run);

/// The trial of the lowest rank is a group's example: the smallest that has something in it.
[[nodiscard]] std::pair<bool, double> example_rank(const TrialRecord& trial);

/// What was left unjudged and why, the routes taken, and each candidate's level of reproducibility.
[[nodiscard]] std::vector<std::string> remarks(const RunRecord& run);
/// The verdict of the whole run, with its counts.
[[nodiscard]] std::string closing_line(const RunRecord& run);

/// One divergence in full, with its report and the command that reproduces it.
[[nodiscard]] std::string describe(const Divergence& divergence);
[[nodiscard]] std::string trial_name(const Origin& origin);
/// The verdict, with the outputs that were not there to be judged.
[[nodiscard]] std::string verdict_text(const TrialRecord& trial);

}  // namespace losscheck
