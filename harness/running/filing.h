#pragma once

#include "harness/candidates/placement.h"
#include "harness/diagnosis/trigger_finder.h"
#include "harness/running/job.h"
#include "harness/running/judge.h"
#include "reports/report.h"

/// From a trial's findings to its divergences and their reports.
namespace losscheck {

struct RunOptions {
  Placement placement;
  bool fail_fast = false;
  std::filesystem::path out = "divergences";
  double max_report_mib = 64;
  double search_seconds = TriggerFinder::default_seconds;
  std::string known;  ///< The file of known failures, if there is one.

  [[nodiscard]] Index max_report_bytes() const { return static_cast<Index>(max_report_mib * 0x1p20); }
};

/// Puts every finding in the record, marks those that `known` covers, and settles the verdict. A finding goes in
/// `further` if an earlier one is likely the same fault, unless that one is known and it is not.
/// Returns the findings of `record.divergences`, in their order.
std::vector<const Finding*> record_findings(const std::vector<Finding>& findings,
                                            const std::vector<KnownFailure>& known, TrialRecord& record);

/// The arguments that choose a candidate and say how it is judged, for a command that reproduces a finding.
[[nodiscard]] std::vector<std::string> judging_arguments(const Origin& origin, const std::string& check, int runs,
                                                         const Placement& placement);

struct FiledReport {
  std::string path;
  std::string details;
  std::string reproduce;
};

/// Writes the report of a finding, with the command that reproduces it. `record` has been through `record_findings`.
[[nodiscard]] FiledReport file_report(const Finding& finding, const Replay& replay, const TrialRecord& record,
                                      const Job& job, const Environment& environment, const RunOptions& options);

}  // namespace losscheck
