#include "harness/running/filing.h"

#include <fmt/format.h>

#include "harness/candidates/spec.h"
#include "reports/known.h"
#include "reports/text.h"

namespace losscheck {
namespace {

using Words = std::vector<std::string>;

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

Divergence to_divergence(const Finding& finding) {
  return {.check = finding.check,
          .call = finding.call,
          .kind = finding.kind,
          .pattern = finding.diagnosis.pattern,
          .triggers = finding.diagnosis.triggers,
          .symptoms = finding.symptoms,
          .excuse = finding.excuse,
          .max_abs_error = largest(finding.errors, &OutputErrors::max_abs),
          .stage = finding.diagnosis.stage};
}

bool stands_behind(const Divergence& later, const Divergence& earlier) {
  if (earlier.is_known() && !later.is_known()) return false;
  return earlier.check == later.check || find_check(earlier.check).comes_first;
}

Words tolerance_arguments(const std::optional<Tolerance>& asked) {
  if (!asked) return {};
  if (asked->kind != Tolerance::Kind::fixed) return {"--budget", to_string(*asked)};
  return {"--atol", fmt::format("{}", asked->atol), "--rtol", fmt::format("{}", asked->rtol)};
}

/// The part of the command line's contract that bore on this trial.
Contract asked_of(const Contract& asked, const TrialRecord& record) {
  const bool is_users = record.stored || parse_candidate(record.origin.candidate).names_code();
  return is_users ? asked : Contract{.assumptions = asked.assumptions};
}

/// `selector` holds the arguments that choose the problem.
std::string reproduce_command(const Words& selector, const Finding& finding, int runs, const TrialRecord& record,
                              const Job& job, const RunOptions& options) {
  Words command;
  // Without its simulator, the candidate would not run at all.
  for (const std::string variable : {"TRITON_INTERPRET", "NUMBA_ENABLE_CUDASIM"}) {
    const char* value = std::getenv(variable.c_str());
    if (value != nullptr && std::string(value) == "1") append(command, {"env", variable + "=1"});
  }
  command.emplace_back("verify");
  append(command, selector);
  if (!record.stored) append(command, judging_arguments(record.origin, finding.check, runs, options.placement));
  append(command, asked_of(job.contract, record).flags());
  if (!job.promises.empty()) append(command, {"--promise", to_string(job.promises)});
  append(command, tolerance_arguments(job.tolerance));
  // A new fault beside a known one needs the file too, or the command would go on failing once it is mended.
  const bool has_known = std::ranges::any_of(record.divergences, &Divergence::is_known);
  if (has_known && record.verdict == Verdict::diverged) append(command, {"--known", options.known});
  return shell_command(command);
}

}  // namespace

std::vector<const Finding*> record_findings(const std::vector<Finding>& findings,
                                            const std::vector<KnownFailure>& known, TrialRecord& record) {
  std::vector<const Finding*> shown;
  for (const Finding& finding : findings) {
    Divergence divergence = to_divergence(finding);
    divergence.known_reason = known_reason(known, record.origin, divergence);
    const auto hides = [&](const Divergence& earlier) { return stands_behind(divergence, earlier); };
    if (std::ranges::any_of(record.divergences, hides)) {
      record.further.push_back(divergence);
      continue;
    }
    record.divergences.push_back(divergence);
    shown.push_back(&finding);
  }
  if (!findings.empty() && std::ranges::all_of(record.findings(), &Divergence::is_known))
    record.verdict = record.cut_short ? Verdict::not_run : Verdict::known;
  return shown;
}

Words judging_arguments(const Origin& origin, const std::string& check, int runs, const Placement& placement) {
  Words words{"--dtype", origin.dtype, "--candidate", origin.candidate, "--check", check, "--device", placement.device};
  if (runs > 1) append(words, {"--runs", std::to_string(runs)});
  if (placement.python != Placement().python) append(words, {"--python", placement.python});
  if (placement.timeout) append(words, {"--timeout", fmt::format("{}", *placement.timeout)});
  if (placement.exclusive) append(words, {"--exclusive"});
  return words;
}

FiledReport file_report(const Finding& finding, const Replay& replay, const TrialRecord& record, const Job& job,
                        const Environment& environment, const RunOptions& options) {
  const ReportHeading heading{
      .origin = record.origin,
      .own_data = job.own_data,
      .promises = to_string(job.promises),
      .contract = asked_of(job.contract, record).with({.forms = record.takes, .assumptions = record.assumes}),
      .asked = asked_of(job.contract, record),
      .reproduce = reproduce_command(job.selector, finding, replay.runs, record, job, options),
      .replay = replay,
      .environment = environment};
  Document report = to_report(finding, heading, options.max_report_bytes());
  const std::filesystem::path path = write_report(report, options.out);
  if (!replay.earlier_calls.empty()) {
    // Only the report has those calls, and its name is known only now.
    Words selector{"--input", path};
    for (const std::filesystem::path& catalogue : job.catalogues) append(selector, {"--catalogue", catalogue});
    report.attributes["reproduce"] = reproduce_command(selector, finding, replay.runs, record, job, options);
    replace_file(path, to_hdf5(report));
  }
  return {.path = path, .details = explain(report), .reproduce = report.text("reproduce")};
}

}  // namespace losscheck
