#pragma once

#include "harness/commands/commands.h"

namespace losscheck {

/// A run from its first line to its exit status. Until it ends, its result files say that it is unfinished, so that
/// one that is killed never leaves an earlier pass behind.
class Session {
 public:
  explicit Session(const Arguments& arguments);

  void add_candidate(const std::string& text);
  void add_dump(const std::string& name, std::unique_ptr<Candidate> stored);

  /// Judges the jobs of this shard.
  void judge(const std::vector<Job>& jobs);
  /// Judges jobs until `next` gives none, and shows only the failures, if any rows.
  void judge_stream(const std::function<std::optional<Job>()>& next, const std::function<double(double)>& progress);
  /// Writes the results, prints the summary, and returns the exit status.
  int finish();

  [[nodiscard]] RunRecord& record() { return record_; }
  [[nodiscard]] const Placement& placement() const { return arguments_.run.placement; }

 private:
  /// Does `work`, which fills the table.
  void run(Table table, const std::function<void(Table&)>& work);
  void save() const;

  Arguments arguments_;
  bool is_whole_ = true;  ///< It prints the table and all of the summary.
  RunRecord record_;
  std::optional<Runner> runner_;
};

}  // namespace losscheck
