#include "harness/running/runner.h"

#include <fmt/format.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <deque>
#include <future>

#include "harness/candidates/conversion.h"
#include "harness/running/environment.h"
#include "harness/running/excuse.h"
#include "reports/known.h"

namespace losscheck {
namespace {

/// A job's part in the progress bar.
double work_of(const Job& job) { return job.cost() + small_cost; }

}  // namespace

struct Runner::Judged {
  Judgement judgement{};
  std::vector<Call> calls{};  ///< For each finding, the call that went wrong.
};

struct Runner::Prepared {
  Job job;
  std::unique_ptr<Subject> subject;  ///< Null if it does not fit the machine, or is put off.
  std::optional<Problem> put_off{};  ///< No candidate is likely to take it, so it has no reference yet.
  std::map<std::string, Judged> judged{};
};

void Runner::add_candidate(const std::string& spec, std::unique_ptr<Candidate> candidate, Starter start_anew) {
  const Candidate::Traits& traits = candidate->traits();
  record_.emulated |= traits.emulated;
  record_.environment.insert(traits.environment.begin(), traits.environment.end());
  record_.versions[traits.spec] = traits.version;

  Entrant& entrant = entrants_[spec];
  if (!traits.reentrant && start_anew) entrant.replays = std::make_unique<ReplayFinder>(options_.max_report_bytes());
  entrant.triggers = TriggerFinder(options_.search_seconds);
  entrant.start_anew = std::move(start_anew);
  entrant.candidate = std::move(candidate);
}

void Runner::add_notice(const std::string& notice) {
  if (std::ranges::count(record_.notices, notice) == 0) record_.notices.push_back(notice);
}

TrialSettings Runner::settings_for(const Job& job, const Entrant& entrant) const {
  const Contract contract = entrant.candidate->contract_for(job.op, job.contract);
  within(entrant.candidate->traits().spec, [&] { validate(contract); });
  return {.tolerance = tolerance_for(*entrant.candidate, job.promises, contract, job.tolerance),
          .contract = contract,
          .promises = job.promises,
          .start_anew = entrant.start_anew,
          .seed = job.seed,
          .runs = job.runs,
          .fresh_process = job.fresh_process,
          .own_data = job.own_data,
          .all_runs = !options_.known.empty(),
          .earlier_calls = job.earlier_calls,
          .log = entrant.replays ? &entrant.replays->log : nullptr};
}

Runner::Judged Runner::judge_one(Prepared& prepared, const Entrant& entrant) const {
  const Job& job = prepared.job;
  const TrialSettings settings = settings_for(job, entrant);
  const Candidate::Traits& traits = entrant.candidate->traits();
  const Origin origin{.case_name = job.name,
                      .seed = job.seed,
                      .candidate = traits.spec,
                      .device = traits.device,
                      .dtype = facts(job.dtype).name,
                      .budget = to_string(settings.tolerance),
                      .input_hash = job.input_hash};
  // A known fault of the plain call shows in every other call too, and is left out of them only once it is found.
  CheckChoice checks = job.checks;
  if (!checks.only.empty() && expects_failure(record_.known, origin, "accuracy")) checks.only.emplace_back("accuracy");

  Judged judged;
  Judgement& judgement = judged.judgement;
  TrialRecord& record = judgement.record;
  if (prepared.subject) {
    Trial trial(*prepared.subject, *entrant.candidate, settings);
    judgement = judge(trial, checks);
    for (const Flagged& found : trial.flagged) judged.calls.push_back(found.call);
    record.ordinary = prepared.subject->is_ordinary();
    for (Finding& finding : judgement.findings) {
      finding.excuse = find_excuse(*prepared.subject, *entrant.candidate, settings, finding);
      // The rest stand behind this one, unless it turns out to be known.
      if (finding.excuse.empty() && find_check(finding.check).comes_first && record_.known.empty()) break;
    }
  } else if (prepared.put_off) {
    record.verdict = Verdict::unsupported;
    record.note = entrant.declined.at(job.op);
    record.takes = settings.contract.forms;
    record.assumes = settings.contract.assumptions;
  } else {
    record.verdict = Verdict::not_run;
    record.cut_short = true;
    record.note = fmt::format("needs about {:.0f} GiB of memory", std::ceil(job.bytes(record_.emulated) / 0x1p30));
  }
  if (record.verdict == Verdict::pass && !job.cannot_pass.empty()) {
    record.verdict = Verdict::inconclusive;
    record.note = job.cannot_pass;
  }
  record.origin = origin;
  for (const Promise promise : job.promises) record.promises.insert(id_of(promise));
  record.op = spec(job.op).name;
  record.has_elements = job.has_elements();
  record.cost = job.cost();
  return judged;
}

// The finding stands without its triggers, so a failure here loses only those.
void Runner::find_triggers(Prepared& prepared, Entrant& entrant, Judged& judged) const {
  if (entrant.candidate->traits().stored) return;
  std::vector<Finding>& findings = judged.judgement.findings;
  for (std::size_t i = 0; i < findings.size(); ++i) {
    const auto hides = [&](const Finding& earlier) {
      return earlier.check == findings[i].check || find_check(earlier.check).comes_first;
    };
    if (record_.known.empty() && std::ranges::any_of(std::span(findings).first(i), hides)) continue;
    try {
      Trial trial(*prepared.subject, *entrant.candidate, settings_for(prepared.job, entrant));
      entrant.triggers.explain(trial, judged.calls[i], findings[i]);
    } catch (const std::exception& error) {
      findings[i].diagnosis.experiment = "the experiments failed: " + first_line(error.what());
    }
  }
}

void Runner::make_subject(Prepared& prepared, Problem problem) const {
  const auto wants_standard = [&](const std::string& spec) {
    return settings_for(prepared.job, entrants_.at(spec)).tolerance.kind != Tolerance::Kind::strict;
  };
  try {
    prepared.subject =
        std::make_unique<Subject>(std::move(problem), std::ranges::any_of(prepared.job.candidates, wants_standard));
  } catch (const std::bad_alloc&) {
    prepared.subject = nullptr;
  }
}

Runner::Prepared Runner::prepare(Job job, bool put_off) const {
  Prepared prepared{std::move(job), nullptr};
  try {
    if (prepared.job.bytes(record_.emulated) > 0.9 * usable_memory()) return prepared;
    if (put_off)
      prepared.put_off = prepared.job.make();
    else
      make_subject(prepared, prepared.job.make());
  } catch (const std::bad_alloc&) {
    return prepared;
  }
  for (const std::string& spec : prepared.job.candidates) {
    const Entrant& entrant = entrants_.at(spec);
    if (prepared.subject && entrant.candidate->traits().reentrant) prepared.judged[spec] = judge_one(prepared, entrant);
  }
  return prepared;
}

bool Runner::is_unlikely_to_be_taken(const Job& job) const {
  return std::ranges::all_of(job.candidates, [&](const std::string& spec) {
    const Entrant& entrant = entrants_.at(spec);
    return entrant.declined.contains(job.op) && !entrant.taken.contains(job.op);
  });
}

bool Runner::is_declined_again(const Prepared& prepared, const Entrant& entrant) const {
  const Contract contract = settings_for(prepared.job, entrant).contract;
  const Outcome outcome = run_under(contract, *entrant.candidate, *prepared.put_off, {});
  return outcome.kind == Outcome::Kind::unsupported && outcome.message == entrant.declined.at(prepared.job.op);
}

Replay Runner::replay_for(Prepared& prepared, Entrant& entrant, const TrialRecord& record,
                          const Finding& finding) const {
  Replay replay = untried_replay(finding);
  // A known failure is not worth the time, and a new one beside it cannot be tried alone.
  if (entrant.replays && std::ranges::none_of(record.divergences, &Divergence::is_known)) {
    try {
      replay = entrant.replays->find(*prepared.subject, settings_for(prepared.job, entrant), record, finding);
    } catch (const std::exception& error) {
      replay.remark = std::string("it could not be tried in a new process: ") + error.what();
    }
  }
  // However often threads have met here, on another machine or under another load they may not.
  constexpr int fewest_runs_for_threads = 50;
  if (finding.call == threads_call) replay.runs = std::max(replay.runs, fewest_runs_for_threads);
  replay.runs = std::max(replay.runs, prepared.job.runs);
  return replay;
}

void Runner::file_findings(Prepared& prepared, Entrant& entrant, const Judgement& judgement, TrialRecord& record) {
  const std::vector<const Finding*> shown = record_findings(judgement.findings, record_.known, record);
  const auto file = [&](const Finding& finding, const Replay& replay) {
    const Environment environment = environment_with(entrant.candidate->traits().environment);
    return file_report(finding, replay, record, prepared.job, environment, options_);
  };
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const FiledReport filed = file(*shown[i], replay_for(prepared, entrant, record, *shown[i]));
    Divergence& divergence = record.divergences[i];
    divergence.report = filed.path;
    divergence.details = filed.details;
    divergence.reproduce = filed.reproduce;
  }
  if (!judgement.printed || entrant.has_printed) return;
  entrant.has_printed = true;
  add_notice(fmt::format("{} prints to standard output, which fails nothing; the text is in {}",
                         record.origin.candidate, file(*judgement.printed, {}).path));
}

void Runner::suggest_forms(const Job& job, Entrant& entrant, const TrialRecord& record) {
  const bool has_failed = record.verdict == Verdict::diverged && record.divergences.front().call == plain_call_id;
  const bool is_users_loss = entrant.candidate->traits().is_users && !record.stored && spec(job.op).is_loss();
  // Rounding can make a form seem to help in half precision.
  const bool is_half = facts(job.dtype).bytes == 2;
  if (!has_failed || !is_users_loss || is_half || !entrant.probed.insert(job.op).second) return;
  const Contract contract = settings_for(job, entrant).contract;
  Forms forms = find_missing_forms(*entrant.candidate, contract, job.op, job.dtype);
  if (forms.empty()) return;
  forms.insert(job.contract.forms.begin(), job.contract.forms.end());
  record_.hints.push_back(
      fmt::format("{} gets an ordinary {} problem right under --takes {}. If that is what it takes, add it",
                  record.origin.candidate, record.op, to_string(forms)));
}

bool Runner::finish(Prepared& prepared, Table& table) {
  for (const std::string& notice : prepared.job.notices) add_notice(notice);
  for (const std::string& spec : prepared.job.candidates) {
    Entrant& entrant = entrants_.at(spec);
    if (prepared.put_off && !is_declined_again(prepared, entrant)) {
      make_subject(prepared, *prepared.put_off);
      prepared.put_off.reset();
    }
    Judged judged = prepared.judged.contains(spec) ? std::move(prepared.judged.at(spec)) : judge_one(prepared, entrant);
    find_triggers(prepared, entrant, judged);
    Judgement& judgement = judged.judgement;
    // It joins the run first, so that a report which cannot be written does not take the finding with it.
    TrialRecord& record = record_.trials.emplace_back(std::move(judgement.record));
    file_findings(prepared, entrant, judgement, record);
    table.add(record);
    if (record.verdict == Verdict::unsupported)
      entrant.declined[prepared.job.op] = record.note;
    else
      entrant.taken.insert(prepared.job.op);
    for (const std::string& notice : entrant.candidate->notices(settings_for(prepared.job, entrant).contract))
      add_notice(notice);
    suggest_forms(prepared.job, entrant, record);
    if (options_.fail_fast && record.verdict == Verdict::diverged) return false;
  }
  return true;
}

void Runner::run(const std::vector<Job>& jobs, Table& table) {
  double work = 0;
  for (const Job& job : jobs) work += work_of(job);
  auto job = jobs.begin();
  const auto next = [&] { return job == jobs.end() ? std::nullopt : std::optional(*job++); };
  run(next, table, [&](double done) { return done / work; });
}

void Runner::run(const std::function<std::optional<Job>()>& next, Table& table,
                 const std::function<double(double)>& progress) {
  const auto most_ahead = 2 * static_cast<std::size_t>(tbb::this_task_arena::max_concurrency());
  const double memory = usable_memory() / 2;
  std::deque<std::pair<std::future<Prepared>, double>> ahead;
  double bytes_ahead = 0;
  double work_done = 0;
  std::optional<Job> job = next();
  while (job || !ahead.empty()) {
    const double bytes = job ? job->bytes(record_.emulated) : 0;
    const bool has_room = ahead.size() < most_ahead && bytes_ahead + bytes < memory;
    if (job && (ahead.empty() || has_room)) {
      const bool put_off = is_unlikely_to_be_taken(*job);
      ahead.emplace_back(std::async(std::launch::async, &Runner::prepare, this, std::move(*job), put_off), bytes);
      bytes_ahead += bytes;
      job = next();
      continue;
    }
    Prepared prepared = ahead.front().first.get();
    if (!finish(prepared, table)) return;
    bytes_ahead -= ahead.front().second;
    ahead.pop_front();
    work_done += work_of(prepared.job);
    table.show_progress(progress(work_done), prepared.job.name);
  }
}

}  // namespace losscheck
