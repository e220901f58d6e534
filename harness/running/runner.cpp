#include "harness/running/runner.h"

#include <fmt/format.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <deque>
#include <future>

#include "harness/running/environment.h"
#include "reports/known.h"
#include "reports/text.h"

namespace losscheck {

struct Runner::Prepared {
  Job job;
  std::unique_ptr<Subject> subject;  ///< Null if it does not fit the machine.
  std::map<std::string, Judgement> judged;
};

Divergence file_report(const Finding& finding, const ReportHeading& heading, const RunOptions& options) {
  const Document report = to_report(finding, heading, static_cast<Index>(options.max_report_mib * 0x1p20));
  return {heading.check,
          finding.kind,
          report.text("pattern"),
          finding.diagnosis.stage,
          explain(report),
          write_report(report, options.out),
          heading.reproduce,
          report.number("max_abs_error"),
          ""};
}

std::vector<std::string> judging_arguments(const Origin& origin, const std::string& check, const RunOptions& options) {
  std::vector<std::string> words{"--dtype", origin.dtype, "--candidate", origin.candidate,
                                 "--check", check,        "--device",    options.placement.device};
  const auto add = [&](bool needed, const char* flag, const std::string& value) {
    if (needed) words.insert(words.end(), {flag, value});
  };
  add(options.runs != RunOptions().runs, "--runs", std::to_string(options.runs));
  add(options.placement.python != Placement().python, "--python", options.placement.python);
  add(options.placement.timeout.has_value(), "--timeout", fmt::format("{}", options.placement.timeout.value_or(0)));
  return words;
}

std::vector<std::string> tolerance_arguments(const std::optional<Tolerance>& asked) {
  if (!asked) return {};
  if (asked->kind != Tolerance::Kind::fixed) return {"--budget", to_string(*asked)};
  return {"--atol", fmt::format("{}", asked->atol), "--rtol", fmt::format("{}", asked->rtol)};
}

void Runner::add_candidate(const std::string& spec) {
  if (candidates_.contains(spec)) return;
  const Candidate::Traits& traits =
      candidates_.emplace(spec, make_candidate(spec, options_.placement)).first->second->traits();
  record_.emulated |= traits.emulated;
  record_.environment.insert(traits.environment.begin(), traits.environment.end());
}

Judgement Runner::judge_one(Prepared& prepared, Candidate& candidate) const {
  const Job& job = prepared.job;
  const Tolerance tolerance = tolerance_for(candidate, job.tolerance);
  Judgement judgement;
  judgement.record.verdict = Verdict::not_run;
  judgement.record.note =
      fmt::format("needs about {:.0f} GiB of memory", std::ceil(job.bytes(record_.emulated) / 0x1p30));
  try {
    if (prepared.subject) {
      Trial trial(*prepared.subject, candidate,
                  {tolerance, options_.placement, job.seed, options_.runs, job.fresh_process});
      judgement = judge(trial, job.checks);
    }
  } catch (const std::bad_alloc&) {
    judgement.record.note = "the machine or the device ran out of memory";
  }
  const Candidate::Traits& traits = candidate.traits();
  judgement.record.origin = {
      job.name, job.seed, traits.spec, traits.device, facts(job.dtype).name, to_string(tolerance), job.input_hash};
  return judgement;
}

Runner::Prepared Runner::prepare(Job job) const {
  Prepared prepared{std::move(job), nullptr, {}};
  const auto wants_standard = [&](const std::string& spec) {
    return tolerance_for(*candidates_.at(spec), prepared.job.tolerance).kind != Tolerance::Kind::strict;
  };
  try {
    if (prepared.job.bytes(record_.emulated) > 0.9 * usable_memory()) return prepared;
    prepared.subject =
        std::make_unique<Subject>(prepared.job.make(), std::ranges::any_of(prepared.job.candidates, wants_standard));
  } catch (const std::bad_alloc&) {
    return prepared;
  }
  for (const std::string& spec : prepared.job.candidates) {
    Candidate& candidate = *candidates_.at(spec);
    if (candidate.traits().reentrant) prepared.judged[spec] = judge_one(prepared, candidate);
  }
  return prepared;
}

void Runner::file_findings(const Job& job, const Candidate& candidate, Judgement& judgement) {
  const Origin& origin = judgement.record.origin;
  for (const auto& [check, finding] : judgement.findings) {
    if (finding.kind == "printed" && !has_printed_.insert(origin.candidate).second) continue;
    std::vector<std::string> command{"verify"};
    std::ranges::copy(job.selector, std::back_inserter(command));
    std::ranges::copy(judging_arguments(origin, check, options_), std::back_inserter(command));
    std::ranges::copy(tolerance_arguments(job.tolerance), std::back_inserter(command));
    const Divergence filed = file_report(
        finding, {origin, check, shell_command(command), environment_with(candidate.traits().environment)}, options_);
    if (finding.kind != "printed")
      judgement.record.divergences.push_back(filed);
    else
      record_.notices.push_back(fmt::format("{} prints to standard output, which fails nothing; the text is in {}",
                                            origin.candidate, filed.report));
  }
}

bool Runner::finish(Prepared& prepared, Table& table) {
  for (const std::string& spec : prepared.job.candidates) {
    Candidate& candidate = *candidates_.at(spec);
    Judgement judgement =
        prepared.judged.contains(spec) ? std::move(prepared.judged.at(spec)) : judge_one(prepared, candidate);
    file_findings(prepared.job, candidate, judgement);
    apply_known_failures(record_.known, judgement.record);
    table.add(record_.trials.emplace_back(std::move(judgement.record)));
    if (options_.fail_fast && record_.trials.back().verdict == Verdict::diverged) return false;
  }
  return true;
}

void Runner::run(const std::function<std::optional<Job>()>& next, Table& table,
                 const std::function<double(double)>& progress) {
  const auto most_ahead = 2 * static_cast<std::size_t>(tbb::this_task_arena::max_concurrency());
  const double memory = usable_memory() / 2;
  std::deque<std::pair<std::future<Prepared>, double>> ahead;
  double bytes_ahead = 0;
  double work_done = 0;
  for (std::optional<Job> job = next(); job || !ahead.empty();) {
    const double bytes = job ? job->bytes(record_.emulated) : 0;
    if (job && (ahead.empty() || (ahead.size() < most_ahead && bytes_ahead + bytes < memory))) {
      ahead.emplace_back(std::async(std::launch::async, &Runner::prepare, this, std::move(*job)), bytes);
      bytes_ahead += bytes;
      job = next();
      continue;
    }
    Prepared prepared = ahead.front().first.get();
    if (!finish(prepared, table)) return;
    bytes_ahead -= ahead.front().second;
    ahead.pop_front();
    table.show_progress(progress(work_done += work_of(prepared.job)), prepared.job.name);
  }
}

}  // namespace losscheck
