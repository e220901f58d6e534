#pragma once

#include <set>

#include "harness/running/job.h"
#include "harness/running/judge.h"
#include "reports/report.h"
#include "reports/table.h"

namespace losscheck {

struct RunOptions {
  Placement placement;
  int runs = 2;
  bool fail_fast = false;
  std::filesystem::path out = "divergences";
  double max_report_mib = 64;
};

/// Writes a finding's report, and returns what a run keeps of it.
[[nodiscard]] Divergence file_report(const Finding& finding, const ReportHeading& heading, const RunOptions& options);

/// The arguments that choose a candidate and say how it is judged, for a command that reproduces a finding.
[[nodiscard]] std::vector<std::string> judging_arguments(const Origin& origin, const std::string& check,
                                                         const RunOptions& options);
[[nodiscard]] std::vector<std::string> tolerance_arguments(const std::optional<Tolerance>& asked);

/// Takes jobs through the reference, the candidates and the checks. References are computed ahead on other threads;
/// results, and calls of candidates that may keep state, stay in the order of the jobs.
class Runner {
 public:
  Runner(RunOptions options, RunRecord& record) : options_(std::move(options)), record_(record) {}

  /// Starts a candidate, so that a bad name or a missing library shows before any work is done.
  void add_candidate(const std::string& spec);
  /// `next` gives jobs until it gives none. `progress` turns the work done so far into a share of the whole.
  void run(const std::function<std::optional<Job>()>& next, Table& table,
           const std::function<double(double)>& progress);

  /// A job's part in the progress bar.
  [[nodiscard]] static double work_of(const Job& job) { return job.cost() + small_cost; }

 private:
  struct Prepared;

  [[nodiscard]] Prepared prepare(Job job) const;
  [[nodiscard]] Judgement judge_one(Prepared& prepared, Candidate& candidate) const;
  /// Returns false once the run is to stop.
  bool finish(Prepared& prepared, Table& table);
  void file_findings(const Job& job, const Candidate& candidate, Judgement& judgement);

  RunOptions options_;
  RunRecord& record_;
  std::map<std::string, std::unique_ptr<Candidate>> candidates_;
  std::set<std::string> has_printed_;
};

}  // namespace losscheck
