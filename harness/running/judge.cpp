#include "harness/running/judge.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <cmath>

#include "harness/diagnosis/investigate.h"
#include "reports/text.h"

namespace losscheck {
namespace {

std::optional<Skip> reason_to_skip(const Check& check, const Trial& trial, const CheckChoice& choice) {
  const std::vector<std::string>& names = choice.only;
  const Candidate::Traits& traits = trial.candidate.traits();
  if (check.needs_calls && traits.stored) return Skip::stored;
  if (std::ranges::count(choice.without, check.name) > 0) return Skip::not_asked;
  if (!names.empty()) return std::ranges::count(names, check.name) > 0 ? std::nullopt : std::optional(Skip::not_asked);
  if (check.needs_promise && !trial.is_promised(*check.needs_promise)) return Skip::only_when_named;
  if (choice.effort == Effort::answer && !check.judges_answer) return Skip::not_asked;
  if (choice.effort != Effort::all && trial.subject.cost() > check.largest_cost) return Skip::too_large;
  return std::nullopt;
}

/// The finding stands without its diagnosis, so a failure here loses only that.
void diagnose_from(Trial& trial, std::size_t first) {
  for (std::size_t i = first; i < trial.flagged.size(); ++i) {
    try {
      investigate(trial, trial.flagged[i]);
    } catch (const std::exception& error) {
      trial.flagged[i].finding.diagnosis.evidence = std::string("the diagnosis failed: ") + error.what();
    }
  }
}

/// Returns false if the baseline gave no answer, which every check needs.
bool run_check(const Check& check, Trial& trial, bool at_any_size) {
  const std::size_t found_before = trial.flagged.size();
  trial.begin_check(check.name, at_any_size, 0);
  if (!trial.require_answer(trial.baseline())) {
    trial.record.checks.push_back(check.name);
    return false;
  }
  check.run(trial);
  if (check.needs_calls && !trial.has_called()) {
    trial.record.skipped[check.name] = Skip::unsupported;
    return true;
  }
  for (int round = 1; round < trial.settings.runs; ++round) {
    if (trial.flagged.size() > found_before && !trial.settings.all_runs) break;
    trial.begin_check(check.name, at_any_size, round);
    check.run(trial);
  }
  trial.record.checks.push_back(check.name);
  return true;
}

void run_checks(Trial& trial, const CheckChoice& choice, bool with_diagnosis) {
  bool has_answer = true;
  for (const Check& check : all_checks()) {
    if (!check.applies(trial.problem)) continue;
    std::optional<Skip> skip = reason_to_skip(check, trial, choice);
    if (!skip && !has_answer) skip = Skip::no_answer;
    if (skip) {
      trial.record.skipped[check.name] = *skip;
      continue;
    }
    const std::size_t found_before = trial.flagged.size();
    has_answer = run_check(check, trial, !choice.only.empty() || choice.effort == Effort::all);
    if (with_diagnosis) diagnose_from(trial, found_before);
  }
}

void note_errors(TrialRecord& record, const Errors& errors) {
  record.max_abs_error = std::max(record.max_abs_error, largest(errors, &OutputErrors::max_abs));
  record.max_rel_error = std::max(record.max_rel_error, largest(errors, &OutputErrors::max_rel));
  record.over_budget = std::max(record.over_budget, largest(errors, &OutputErrors::over_budget));
}

std::string describe(const Inaccuracy& inaccuracy, const char* why_no_fault) {
  const char* scale = inaccuracy.role == Role::loss ? "the loss" : "its row's weight";
  return fmt::format("{} is off by {:.3g}, which is {:.3g}% of {}, {}", inaccuracy.element, inaccuracy.error,
                     100 * inaccuracy.share, scale, why_no_fault);
}

/// Why a trial in which nothing diverged is still no pass; empty if it is one.
std::string reason_for_no_pass(Trial& trial, bool has_only_nan) {
  const TrialRecord& record = trial.record;
  if (!record.stored && !record.absent.empty())
    return fmt::format("it returned no {}", fmt::join(record.absent, " or "));
  if (has_only_nan) return "the inputs make every loss NaN, so nothing was judged";
  const Outcome& answer = trial.baseline().outcome;
  const bool has_only_a_sum = answer.reduced_loss && answer.outputs.empty();
  if (has_only_a_sum && !std::isfinite(expected_sum(trial.subject, *answer.reduced_loss)))
    return "it holds only a reduced loss, which one sequence makes NaN or infinite whatever the others give";
  for (const Index deep : trial.subject.budget(trial.settings.tolerance).unresolved) {
    if (trial.problem.grad_loss(deep) == 0 && trial.problem.keeps(Law::independent_sequences)) continue;
    return fmt::format("the masks of sequence {} are too deep for the reference to resolve a gradient", deep);
  }
  if (trial.inaccuracy) return describe(*trial.inaccuracy, "and rounding could explain that");
  if (trial.baseline_errors) return "";
  const Call& baseline = trial.baseline();
  const auto unchecked = worst_inaccuracy(trial.subject, baseline.outputs(), trial.errors_of(baseline));
  return unchecked ? describe(*unchecked, "and accuracy is left out, which would say whether that is a fault") : "";
}

/// Runs the checks, and fills in the record as far as it gets.
void conduct(Trial& trial, const CheckChoice& checks, bool with_diagnosis) {
  TrialRecord& record = trial.record;
  const Outcome& outcome = trial.baseline().outcome;
  if (outcome.is_unsupported()) {
    record.verdict = Verdict::unsupported;
    record.note = outcome.message;
    return;
  }
  record.route = outcome.route;
  const auto loss = outcome.outputs.find(names::loss);
  if (loss != outcome.outputs.end() && loss->second.size() > 0) record.loss = loss->second.get(0);
  if (outcome.reduced_loss) record.loss = outcome.reduced_loss->value.get(0);
  if (trial.settings.own_data) record.remarks = describe_nan_sequences(trial.subject);
  const bool has_only_nan = !record.remarks.empty() && std::ssize(record.remarks) == trial.problem.sizes().batch;

  run_checks(trial, checks, with_diagnosis);
  if (!trial.flagged.empty()) return;
  if (record.checks.empty()) {
    record.verdict = Verdict::unsupported;
    record.note = "no check applies";
    return;
  }
  note_errors(record, trial.baseline_errors ? *trial.baseline_errors : trial.errors_of(trial.baseline()));
  record.note = reason_for_no_pass(trial, has_only_nan);
  record.verdict = record.note.empty() ? Verdict::pass : Verdict::inconclusive;
}

Finding printed_notice(const Call& baseline) {
  return {.check = "accuracy",
          .call = baseline.step.id,
          .kind = FindingKind::printed,
          .message = baseline.outcome.printed,
          .shown = {baseline.step.label, baseline.problem, {}},
          .diagnosis = {.pattern = {PatternId::prints}}};
}

}  // namespace

Tolerance tolerance_for(const Candidate& candidate, const Promises& promised, const Contract& contract,
                        const std::optional<Tolerance>& asked) {
  const bool is_strict =
      candidate.traits().promises.contains(Promise::strict_budget) || promised.contains(Promise::strict_budget);
  Tolerance tolerance = asked.value_or(Tolerance{is_strict ? Tolerance::Kind::strict : Tolerance::Kind::standard});
  tolerance.saved_in_half = candidate.traits().saved_in_half;
  tolerance.rounds_scores = contract.takes(Form::log_probs);
  return tolerance;
}

Judgement judge(Trial& trial, const CheckChoice& checks, bool with_diagnosis) {
  const auto start = std::chrono::steady_clock::now();
  Judgement judgement;
  TrialRecord& record = trial.record;
  record.stored = trial.candidate.traits().stored;
  record.takes = trial.settings.contract.forms;
  record.assumes = trial.settings.contract.assumptions;
  const auto cut_short = [&](const std::string& why) {
    record.verdict = Verdict::not_run;
    record.cut_short = true;
    record.note = first_line(why);
  };
  try {
    conduct(trial, checks, with_diagnosis);
    if (!trial.baseline().outcome.printed.empty()) judgement.printed = printed_notice(trial.baseline());
  } catch (const std::bad_alloc&) {
    cut_short("the machine or the device ran out of memory");
  } catch (const std::exception& error) {
    cut_short(error.what());
  }

  for (Flagged& found : trial.flagged) {
    record.verdict = Verdict::diverged;
    note_errors(record, found.finding.errors);
    judgement.findings.push_back(std::move(found.finding));
  }
  record.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  judgement.record = record;
  return judgement;
}

}  // namespace losscheck
