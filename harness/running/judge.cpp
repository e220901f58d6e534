#include "harness/running/judge.h"

#include <chrono>

#include "cases/recipe.h"
#include "harness/diagnosis/diagnosis.h"

namespace losscheck {
namespace {

/// A small, ordinary problem with the same op and options: no edge of any kind.
bool passes_control(Trial& trial, Subject& failed) {
  const Problem& problem = failed.problem;
  Subject& control = failed.variant("control", [&] {
    Recipe recipe;
    recipe.op = problem.op;
    recipe.options = problem.options;
    recipe.options.blank = problem.options.blank == 0 ? 0 : 3;
    recipe.sizes = {.batch = 1, .frames = 6, .symbols = 2, .classes = 4, .width = 3, .durations = 0};
    recipe.labels = Labels::alternating;
    return generate(recipe, 0, problem.dtype());
  });
  const Outcome outcome = trial.candidate.run(control.problem, {});
  const bool answered = outcome.kind == Outcome::Kind::computed && shape_fault(control.problem, outcome.outputs).empty();
  return answered && !diverges(compare(control, outcome.outputs, trial.settings.tolerance, !trial.is_ours()));
}

Diagnosis diagnose_run(Trial& trial, const Diverged& diverged, const std::string& check) {
  const Finding& finding = diverged.finding;
  const Run& run = diverged.run;
  Diagnosis diagnosis;
  if (diverges(finding.errors) && finding.kind != "different_bits") {
    Conditions conditions = run.conditions;
    conditions.stages = true;
    std::optional<bool> control;
    const auto control_passes = [&] { return control ? *control : *(control = passes_control(trial, *run.subject)); };
    const Arrays outputs = trial.is_ours() ? run.outputs() : tolerate_conventions(run.subject->problem, run.outputs());
    diagnosis = diagnose({*run.subject, trial.settings.tolerance, outputs, run.conditions.poison,
                          trial.candidate.run(run.subject->problem, conditions).outputs, control_passes});
  }
  // A call that goes wrong only in some circumstance is best described by that.
  const bool is_circumstantial = run.number > 0 && (check == "layout" || check == "concurrency" || check == "repeatability");
  const bool alone_was_right = !diverges(trial.errors_of(trial.baseline()));
  if (finding.kind == "wrong_value" && is_circumstantial && alone_was_right) {
    diagnosis.evidence.clear();
    diagnosis.pattern = check == "concurrency" ? "only beside other threads or on a side stream"
                        : check == "layout"    ? "only " + run.episode.label
                                               : "depends on the calls before it";
  }
  if (diagnosis.pattern.empty() || (finding.kind != "wrong_value" && finding.kind != "nonzero_row_sum")) diagnosis.pattern = pattern_of_kind(finding);
  return diagnosis;
}

bool is_selected(const Check& check, const Trial& trial, const std::vector<std::string>& names) {
  if (!names.empty()) return std::ranges::count(names, check.name) > 0;
  return trial.subject.cost() <= check.largest_cost && (!check.only_built_in || trial.candidate.traits().built_in);
}

void run_checks(Trial& trial, const std::vector<std::string>& names, bool with_diagnosis, Judgement& judgement) {
  for (const Check& check : all_checks()) {
    if (!is_selected(check, trial, names)) continue;
    trial.begin_check();
    try {
      trial.require_answer(trial.baseline());
      if (check.run(trial)) judgement.record.checks.push_back(check.name);
    } catch (Diverged& diverged) {
      if (with_diagnosis) diverged.finding.diagnosis = diagnose_run(trial, diverged, check.name);
      judgement.record.checks.push_back(check.name);
      note_errors(judgement.record, diverged.finding.errors);
      judgement.findings.emplace_back(check.name, std::move(diverged.finding));
      if (diverged.run.number == 0 || check.name == "accuracy") return;  // Every later check would find the same.
    }
  }
}

/// Why a run in which nothing diverged still proves nothing; empty if it does.
std::string doubt(Trial& trial) {
  for (const ArraySpec& array : spec(trial.problem.op).outputs) {
    const bool is_due = array.role == Role::gradient || array.role == Role::copy;
    if (is_due && !trial.baseline().outputs().contains(array.name)) return "it returned no " + array.name;
  }
  return trial.subject.budget(trial.settings.tolerance).inconclusive;
}

}  // namespace

Tolerance tolerance_for(const Candidate& candidate, const std::optional<Tolerance>& asked) {
  return asked.value_or(Tolerance{candidate.traits().ours ? Tolerance::Kind::strict : Tolerance::Kind::standard});
}

void note_errors(TrialRecord& record, const Errors& errors) {
  record.max_abs_error = std::max(record.max_abs_error, largest(errors, &OutputErrors::max_abs));
  record.max_rel_error = std::max(record.max_rel_error, largest(errors, &OutputErrors::max_rel));
  record.over_budget = std::max(record.over_budget, largest(errors, &OutputErrors::over_budget));
}

Judgement judge(Trial& trial, const std::vector<std::string>& checks, bool with_diagnosis) {
  const auto start = std::chrono::steady_clock::now();
  Judgement judgement;
  TrialRecord& record = judgement.record;
  record.cost = trial.subject.cost();
  const Run& baseline = trial.baseline();
  if (baseline.outcome.kind == Outcome::Kind::unsupported) {
    record.verdict = Verdict::unsupported;
    record.note = baseline.outcome.message;
    return judgement;
  }
  record.route = baseline.outcome.route;
  const Arrays& outputs = baseline.episode.outputs;
  if (outputs.contains("loss") && outputs.at("loss").size() > 0) record.loss = outputs.at("loss").get(0);

  run_checks(trial, checks, with_diagnosis, judgement);
  if (judgement.findings.empty()) {
    note_errors(record, trial.baseline_errors ? *trial.baseline_errors : trial.errors_of(baseline));
    record.note = record.checks.empty() ? "no check applies" : doubt(trial);
    record.verdict = record.checks.empty() ? Verdict::unsupported : record.note.empty() ? Verdict::pass : Verdict::inconclusive;
  } else {
    record.verdict = Verdict::diverged;
  }
  if (!baseline.outcome.printed.empty()) {
    Finding& notice = judgement.findings.emplace_back("accuracy", Finding{"printed", baseline.outcome.printed, baseline.episode, 0, {}, {}, {}, {}}).second;
    notice.diagnosis.pattern = pattern_of_kind(notice);
  }
  record.batch_changed_bits = trial.batch_changed_bits;
  record.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return judgement;
}

}  // namespace losscheck
