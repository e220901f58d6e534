#include "harness/diagnosis/investigate.h"

#include "cases/transform.h"
#include "harness/checks/checks.h"
#include "harness/diagnosis/diagnosis.h"

namespace losscheck {
namespace {

bool is_right(Trial& trial, Subject& subject, const Arrays& outputs, const Arrays& repeated = {}) {
  return shape_fault(subject.problem, outputs).empty() &&
         !diverges(compare(subject, trial.judged_outputs(subject, outputs, repeated), trial.settings.tolerance));
}

bool passes(Trial& trial, Subject& subject) { return is_right(trial, subject, trial.ask(subject.problem, {}).outputs); }

bool passes_control(Trial& trial, Subject& failed) {
  const Sizes sizes{
      .batch = std::min<Index>(failed.problem.sizes().batch, 2), .frames = 6, .symbols = 2, .classes = 4, .width = 3};
  return passes(trial, failed.variant("control", [&] { return plain_problem(failed.problem, sizes); }));
}

bool passes_alone(Trial& trial, Subject& subject, Index sequence) {
  const Problem& problem = subject.problem;
  if (problem.sizes().batch < 2 || !problem.keeps(Law::independent_sequences)) return false;
  return passes(trial, subject.variant("only " + std::to_string(sequence),
                                       [&] { return select_sequences(problem, {sequence}); }));
}

/// What the outputs alone say.
Diagnosis diagnose_stored(Trial& trial, const Call& call) {
  Diagnosis diagnosis =
      diagnose({*call.subject, trial.settings.tolerance, trial.judged_outputs(*call.subject, call.outputs())});
  if (diagnosis.pattern.id == PatternId::undiagnosed && call.outcome.reduced_loss)
    diagnosis.pattern = {PatternId::wrong_reduced_loss};
  return diagnosis;
}

/// Repeats the call, with its stages, and diagnoses the values. Two things outweigh what the values suggest: that the
/// fault did not come back, and that it needs the circumstance of this call.
Diagnosis diagnose_by_calls(Trial& trial, const Flagged& found) {
  const Call& call = found.call;
  Subject& subject = *call.subject;
  Conditions conditions = call.conditions;
  conditions.stages = true;
  const Arrays again = trial.ask(call.problem, conditions).outputs;
  const bool recurs = !is_right(trial, subject, again, found.repeated);
  const bool is_steady = shape_fault(call.problem, again).empty() && bit_spread(call.outputs(), again).count == 0;

  std::optional<bool> control;
  const auto control_passes = [&] {
    if (!control) control = passes_control(trial, subject);
    return *control;
  };
  // A result that changes from run to run may be right alone by chance.
  const auto alone_passes = [&](Index b) { return is_steady && passes_alone(trial, subject, b); };
  const Arrays outputs = found.repeated.empty() || call.conditions.poison == 0
                             ? trial.judged_outputs(subject, call.outputs(), found.repeated)
                             : trial.judged_outputs(subject, call.outputs());
  Diagnosis diagnosis = diagnose({.subject = subject,
                                  .tolerance = trial.settings.tolerance,
                                  .outputs = outputs,
                                  .poison = call.conditions.poison,
                                  .stages = recurs ? again : Arrays(),
                                  .passes_control = control_passes,
                                  .passes_alone = alone_passes});

  // Under poison, the pattern already says whether the memory was read or never written.
  if (call.conditions.poison != 0) return diagnosis;
  std::optional<Pattern> overriding;
  const bool differs_from_plain_call = !found.repeated.empty() || !diverges(trial.errors_of(trial.baseline()));
  if (differs_from_plain_call && diagnosis.pattern.id != PatternId::only_in_padding)
    overriding = call.step.circumstance;
  // One call alone cannot repeat what went wrong beside other threads.
  if (!recurs && !call.conditions.side_stream) overriding = Pattern{PatternId::intermittent};
  if (overriding) {
    diagnosis.pattern = *overriding;
    diagnosis.evidence = "";
  }
  return diagnosis;
}

}  // namespace

void investigate(Trial& trial, Flagged& found) {
  Finding& finding = found.finding;
  if (!diverges(finding.errors) || finding.kind == FindingKind::different_bits) return;
  Diagnosis diagnosis =
      trial.candidate.traits().stored ? diagnose_stored(trial, found.call) : diagnose_by_calls(trial, found);
  const bool is_about_values = finding.kind == FindingKind::wrong_value || finding.kind == FindingKind::nonzero_row_sum;
  if (!is_about_values || diagnosis.pattern.id == PatternId::undiagnosed) diagnosis.pattern = finding.diagnosis.pattern;
  finding.diagnosis = std::move(diagnosis);
}

}  // namespace losscheck
