#include "harness/running/judge.h"

#include <chrono>

#include "cases/recipe.h"
#include "cases/transform.h"
#include "harness/diagnosis/diagnosis.h"

namespace losscheck {
namespace {

bool passes(Trial& trial, Subject& subject) {
  const Outcome outcome = trial.candidate.run(subject.problem, {});
  const bool answered =
      outcome.kind == Outcome::Kind::computed && shape_fault(subject.problem, outcome.outputs).empty();
  return answered && !diverges(compare(subject, outcome.outputs, trial.settings.tolerance, !trial.is_ours()));
}

/// A small, ordinary problem with the same op and options: no edge of any kind.
bool passes_control(Trial& trial, Subject& failed) {
  const Problem& problem = failed.problem;
  Subject& control = failed.variant("control", [&] {
    Recipe recipe;
    recipe.op = problem.op;
    recipe.options = problem.options;
    recipe.options.blank = problem.options.blank == 0 ? 0 : 3;
    recipe.sizes = {.batch = std::min<Index>(problem.sizes().batch, 2),
                    .frames = 6,
                    .symbols = 2,
                    .classes = 4,
                    .width = 3,
                    .durations = 0};
    recipe.labels = Labels::alternating;
    recipe.weighted = problem.inputs.contains("grad_loss");
    return generate(recipe, 0, problem.dtype());
  });
  return passes(trial, control);
}

bool passes_alone(Trial& trial, Subject& subject, Index sequence) {
  const Problem& problem = subject.problem;
  if (problem.sizes().batch < 2 || problem.couples_batch()) return false;
  return passes(trial, subject.variant("only " + std::to_string(sequence),
                                       [&] { return select_sequences(problem, {sequence}); }));
}

/// For a call that goes wrong although the plain one was right: what set it apart. Empty if its problem did.
std::string circumstance(const std::string& check, const Run& run) {
  if (check == "layout") return "only " + run.episode.label;
  if (check == "concurrency") return "only beside other threads or on a side stream";
  if (check == "batch") return "depends on the rest of the batch";
  return check == "padding" ? "depends on what the padding holds" : "";
}

Diagnosis diagnose_value(Trial& trial, const Run& run, const std::string& check) {
  Conditions conditions = run.conditions;
  conditions.stages = true;
  const Problem& problem = run.subject->problem;
  const Arrays again = trial.candidate.run(problem, conditions).outputs;
  const bool recurs = !shape_fault(problem, again).empty() ||
                      diverges(compare(*run.subject, again, trial.settings.tolerance, !trial.is_ours()));

  std::optional<bool> control;
  const auto control_passes = [&] { return control ? *control : *(control = passes_control(trial, *run.subject)); };
  // A result that changes from run to run may be right alone by chance.
  const auto alone_passes = [&](Index b) {
    return shape_fault(problem, again).empty() && bit_spread(run.outputs(), again).count == 0 &&
           passes_alone(trial, *run.subject, b);
  };
  const Arrays outputs = trial.is_ours() ? run.outputs() : tolerate_conventions(problem, run.outputs());
  Diagnosis diagnosis = diagnose({*run.subject, trial.settings.tolerance, outputs, run.conditions.poison,
                                  recurs ? again : Arrays(), control_passes, alone_passes});

  const bool is_special =
      run.number > 0 && !diverges(trial.errors_of(trial.baseline())) && diagnosis.pattern != "only in padding";
  std::string overriding = is_special ? circumstance(check, run) : "";
  if (overriding.empty() && !recurs && run.conditions.poison == 0) overriding = "wrong on some runs only";
  if (!overriding.empty()) std::tie(diagnosis.pattern, diagnosis.evidence) = std::pair(overriding, "");
  return diagnosis;
}

Diagnosis diagnose_run(Trial& trial, const Diverged& diverged, const std::string& check) {
  const Finding& finding = diverged.finding;
  const bool has_wrong_values = diverges(finding.errors) && finding.kind != "different_bits";
  Diagnosis diagnosis = has_wrong_values ? diagnose_value(trial, diverged.run, check) : Diagnosis();
  if (diagnosis.pattern.empty() || (finding.kind != "wrong_value" && finding.kind != "nonzero_row_sum"))
    diagnosis.pattern = pattern_of_kind(finding);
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
    record.verdict = record.checks.empty() ? Verdict::unsupported
                     : record.note.empty() ? Verdict::pass
                                           : Verdict::inconclusive;
  } else {
    record.verdict = Verdict::diverged;
  }
  if (!baseline.outcome.printed.empty()) {
    Finding& notice =
        judgement.findings
            .emplace_back("accuracy", Finding{"printed", baseline.outcome.printed, baseline.episode, 0, {}, {}, {}, {}})
            .second;
    notice.diagnosis.pattern = pattern_of_kind(notice);
  }
  record.batch_changed_bits = trial.batch_changed_bits;
  record.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return judgement;
}

}  // namespace losscheck
