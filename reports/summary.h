#pragma once

#include "reports/causes.h"
#include "reports/record.h"

/// A run in words: shared by the terminal and the Markdown summary.
namespace losscheck {

/// The divergences that one fault seems to have caused, smallest problem first.
struct DivergenceGroup {
  std::vector<std::pair<const TrialRecord*, const Divergence*>> members;
  Cause cause{};

  [[nodiscard]] std::string heading() const;
  /// The smallest example in full, and the names of the other cases.
  [[nodiscard]] std::string paragraph() const;
};
/// New faults first, and the most common first.
[[nodiscard]] std::vector<DivergenceGroup> group_divergences(const RunRecord& run);

/// For each candidate, whether each of its ops is right on ordinary inputs, and the contract that it was held to.
[[nodiscard]] std::vector<std::string> opening_lines(const RunRecord& run);

/// The trial of the lowest rank is a group's example: the smallest that has something in it.
[[nodiscard]] std::pair<bool, double> example_rank(const TrialRecord& trial);

/// What was left unjudged and why, the routes taken, and each candidate's level of reproducibility.
[[nodiscard]] std::vector<std::string> remarks(const RunRecord& run, bool verbose);
/// Why the run fails or proves too little, beside its divergences.
[[nodiscard]] std::vector<std::string> objections(const RunRecord& run);
/// All of the above and the verdict, for a terminal. Unless it is `whole`, it leaves out what it must to fit a screen.
[[nodiscard]] std::string summary_text(const RunRecord& run, bool whole, bool verbose);
/// The verdict of the whole run, with its counts.
[[nodiscard]] std::string closing_line(const RunRecord& run);

/// One divergence in full, with its report and the command that reproduces it.
[[nodiscard]] std::string describe(const Divergence& divergence);
[[nodiscard]] std::string trial_name(const Origin& origin);
/// The verdict, with the outputs that were not there to be judged.
[[nodiscard]] std::string verdict_text(const TrialRecord& trial);

}  // namespace losscheck
