#pragma once

#include "harness/running/judge.h"
#include "reports/report.h"

namespace losscheck {

/// Works out what a report must carry for its finding to come back in a new process: nothing, more runs, or some of
/// the calls that came before. It finds that by trying, and belongs to one candidate.
class ReplayFinder {
 public:
  explicit ReplayFinder(Index most_bytes) : log(most_bytes) {}

  /// Starting a process is slow, so most findings take the result of an earlier one with their check and triggers.
  /// The smallest is always tried.
  [[nodiscard]] Replay find(Subject& subject, const TrialSettings& settings, const TrialRecord& record,
                            const Finding& finding);

  CallLog log;

 private:
  /// The example of a check and pattern so far, and what replaying it takes.
  struct Precedent {
    std::pair<bool, double> rank;
    Replay replay;
  };

  std::map<std::pair<std::string, std::string>, Precedent> precedents_;
  double seconds_spent_ = 0;
};

/// For a candidate that cannot be started anew: more runs, if the finding shows that it comes and goes.
[[nodiscard]] Replay untried_replay(const Finding& finding);

}  // namespace losscheck
