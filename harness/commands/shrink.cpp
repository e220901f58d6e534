#include "harness/diagnosis/shrink.h"
#include "harness/diagnosis/trigger_finder.h"

#include <fmt/format.h>

#include "cases/errors.h"
#include "harness/commands/commands.h"
#include "harness/running/environment.h"
#include "reports/text.h"

namespace losscheck {
namespace {

std::string sizes_text(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  return fmt::format("B {}, T {}, U {}, V {}", sizes.batch, sizes.frames, sizes.symbols, sizes.classes);
}

/// The smallest problem gets this many times the attempts of any other.
constexpr int final_patience = 5;

/// Asks whether a problem still fails the job's check in the same way.
class Oracle {
 public:
  Oracle(const Job& job, const Placement& placement)
      : candidate(make_candidate(parse_candidate(job.candidates[0]), placement)),
        settings{.tolerance = tolerance_for(*candidate, job.promises, candidate->contract_for(job.op, job.contract),
                                            job.tolerance),
                 .contract = candidate->contract_for(job.op, job.contract),
                 .promises = job.promises,
                 .start_anew = starter_of(parse_candidate(job.candidates[0]), placement),
                 .seed = job.seed,
                 .runs = job.runs,
                 .own_data = job.own_data,
                 .earlier_calls = job.earlier_calls},
        checks_(job.checks) {}

  /// Learns how the fault shows, and how often. Returns false if it does not show at all.
  bool calibrate(const Problem& problem) {
    constexpr int first_attempts = 12;
    constexpr int steady_after = 3;
    Subject subject(problem, true);
    int failures = 0;
    int tried = 0;
    while (tried < first_attempts) {
      // What no plain attempt has shown may be a difference between processes.
      if (failures == 0 && tried == first_attempts - 2) settings.fresh_process = true;
      ++tried;
      const std::optional<Finding> finding = attempt(subject, false);
      if (!finding) continue;
      kind_ = finding->kind;
      ++failures;
      if (failures == tried && tried == steady_after) break;
    }
    // A fault that shows on some runs gets enough attempts that it is seldom missed.
    if (failures > 0 && !settings.fresh_process && (failures < tried || kind_ == FindingKind::different_bits))
      attempts_ = 4 * tried / failures;
    return failures > 0;
  }

  std::optional<Finding> failure(const Problem& problem, bool with_diagnosis) {
    Subject subject(problem, settings.tolerance.kind != Tolerance::Kind::strict);
    for (int i = 0; i < attempts_ * (with_diagnosis ? final_patience : 1); ++i) {
      if (auto finding = attempt(subject, with_diagnosis)) return finding;
    }
    return std::nullopt;
  }

  /// As many as the last search for the failure may have taken.
  [[nodiscard]] int runs_needed() const {
    return attempts_ == 1 ? settings.runs : std::min(settings.runs * attempts_ * final_patience, most_runs);
  }

  std::unique_ptr<Candidate> candidate;
  TrialSettings settings;

 private:
  std::optional<Finding> attempt(Subject& subject, bool with_diagnosis) {
    Trial trial(subject, *candidate, settings);
    std::vector<Finding> findings = judge(trial, checks_, with_diagnosis).findings;
    for (std::size_t i = 0; i < findings.size(); ++i) {
      if (kind_.value_or(findings[i].kind) != findings[i].kind) continue;
      if (with_diagnosis) TriggerFinder().explain(trial, trial.flagged[i].call, findings[i]);
      return std::move(findings[i]);
    }
    return std::nullopt;
  }

  CheckChoice checks_;
  std::optional<FindingKind> kind_;
  int attempts_ = 1;
};

}  // namespace

int shrink_command(const Arguments& arguments) {
  const std::string& path = arguments.paths[0];
  const Selection& selection = arguments.selection;
  if (selection.candidates.size() > 1 || selection.dtypes.size() > 1 || selection.checks.only.size() > 1)
    refuse("verify shrink takes one candidate, dtype and check");
  require_writable(std::filesystem::path(arguments.output).parent_path());
  const Job job = file_jobs(selection, path).front();
  if (job.checks.only.empty()) refuse(path, ": this is not a report; say which check fails with --check");
  const Placement placement = resolve_device(arguments.run.placement);

  Oracle oracle(job, placement);
  const Problem original = job.make();
  if (!oracle.calibrate(original))
    throw CannotTest(fmt::format("{} does not fail {} on {}, so there is nothing to shrink", job.candidates[0],
                                 job.checks.only[0], path));
  const Problem smallest =
      shrink(original, [&](const Problem& problem) { return oracle.failure(problem, false).has_value(); });
  const std::optional<Finding> finding = oracle.failure(smallest, true);
  if (!finding) throw CannotTest("the fault shows too seldom to be shrunk; try more --runs");

  const Candidate::Traits& traits = oracle.candidate->traits();
  const Origin origin{
      job.name,      job.seed, traits.spec, traits.device, facts(job.dtype).name, to_string(oracle.settings.tolerance),
      job.input_hash};
  ReportHeading heading{
      .origin = origin, .own_data = job.own_data, .environment = environment_with(traits.environment)};
  heading.promises = to_string(job.promises);
  heading.contract = oracle.settings.contract;
  heading.asked = job.contract;
  heading.replay.runs = std::max(oracle.runs_needed(), untried_replay(*finding).runs);
  for (const PastCall& call : job.earlier_calls) heading.replay.earlier_calls.push_back(to_document(call));
  std::vector<std::string> command{"verify", "--input", arguments.output};
  std::ranges::copy(judging_arguments(origin, job.checks.only[0], heading.replay.runs, placement),
                    std::back_inserter(command));
  std::ranges::copy(job.contract.flags(), std::back_inserter(command));
  heading.reproduce = shell_command(command);
  const Document report = to_report(*finding, heading, INT64_MAX);
  replace_file(arguments.output, to_hdf5(report));

  fmt::print("shrank {} to {}\n{}\n{}", sizes_text(original), sizes_text(smallest), printable(report.text("pattern")),
             printable(explain(report)));
  fmt::print("report:    {}\nreproduce: {}\n", arguments.output, report.text("reproduce"));
  const std::string snippet = python_snippet(report);
  if (!snippet.empty()) fmt::print("\n{}", snippet);
  return 0;
}

}  // namespace losscheck
