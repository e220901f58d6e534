#pragma once

#include "harness/running/filing.h"
#include "harness/running/replay.h"
#include "reports/table.h"

namespace losscheck {

/// Takes jobs through the reference, the candidates and the checks. References are computed ahead on other threads;
/// results, and calls of candidates that may keep state, stay in the order of the jobs.
class Runner {
 public:
  Runner(RunOptions options, RunRecord& record) : options_(std::move(options)), record_(record) {}

  /// Candidates are started first, so that a bad name or a missing library shows before any work is done.
  void add_candidate(const std::string& spec, std::unique_ptr<Candidate> candidate, Starter start_anew);
  /// `next` gives jobs until it gives none. `progress` turns the work done so far into a share of the whole.
  void run(const std::function<std::optional<Job>()>& next, Table& table,
           const std::function<double(double)>& progress);
  void run(const std::vector<Job>& jobs, Table& table);

 private:
  struct Judged;
  struct Prepared;
  struct Entrant {
    std::unique_ptr<Candidate> candidate;
    Starter start_anew;
    std::unique_ptr<ReplayFinder> replays;  ///< Null if the candidate keeps no state, or cannot be started anew.
    TriggerFinder triggers;
    bool has_printed = false;
    std::set<Op> taken{};
    std::map<Op, std::string> declined{};  ///< With its latest reason.
    std::set<Op> probed{};                 ///< The ops for which other forms have been tried.
  };

  /// With `put_off` it makes only the problem, since most of the time goes into the reference.
  [[nodiscard]] Prepared prepare(Job job, bool put_off) const;
  void make_subject(Prepared& prepared, Problem problem) const;
  [[nodiscard]] bool is_unlikely_to_be_taken(const Job& job) const;
  [[nodiscard]] bool is_declined_again(const Prepared& prepared, const Entrant& entrant) const;
  [[nodiscard]] TrialSettings settings_for(const Job& job, const Entrant& entrant) const;
  [[nodiscard]] Judged judge_one(Prepared& prepared, const Entrant& entrant) const;
  void find_triggers(Prepared& prepared, Entrant& entrant, Judged& judged) const;
  /// Returns false once the run is to stop.
  bool finish(Prepared& prepared, Table& table);
  [[nodiscard]] Replay replay_for(Prepared& prepared, Entrant& entrant, const TrialRecord& record,
                                  const Finding& finding) const;
  void file_findings(Prepared& prepared, Entrant& entrant, const Judgement& judgement, TrialRecord& record);
  /// If the candidate fails an ordinary problem as it was given, looks for a form in which it passes one.
  void suggest_forms(const Job& job, Entrant& entrant, const TrialRecord& record);
  void add_notice(const std::string& notice);

  RunOptions options_;
  RunRecord& record_;
  std::map<std::string, Entrant> entrants_;
};

}  // namespace losscheck
