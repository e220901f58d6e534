#include "harness/diagnosis/experiment.h"

#include "cases/generate/recipe.h"
#include "harness/checks/adaptation.h"
#include "harness/checks/checks.h"
#include "harness/diagnosis/diagnosis.h"
#include "harness/judging/symptoms.h"

namespace losscheck {
namespace {

/// A failure that comes and goes is absent once this many calls have passed.
constexpr int tries_for_chance = 24;
/// Nearer to the budget than this, an error comes and goes with the rounding of any change.
constexpr double clear_failure = 4;
/// An error is gone, and not just within a wider budget, once it has shrunk this many times.
constexpr double clear_improvement = 8;

std::optional<NonFinite> gravest(const std::vector<WrongElements>& wrong) {
  for (const NonFinite sort : {NonFinite::nan, NonFinite::number, NonFinite::infinity}) {
    if (std::ranges::any_of(wrong, [&](const WrongElements& some) { return some.non_finite.contains(sort); }))
      return sort;
  }
  return std::nullopt;
}

bool has_like(const std::vector<WrongElements>& wrong, const std::optional<NonFinite>& non_finite) {
  return std::ranges::any_of(wrong, [&](const WrongElements& some) {
    return non_finite ? some.non_finite.contains(*non_finite) : some.finite_error > 0;
  });
}

bool has_shrunk(const Errors& now, const Errors& before) {
  return std::ranges::all_of(before, [&](const auto& entry) {
    const auto& [name, error] = entry;
    return error.count_over == 0 || !now.contains(name) || clear_improvement * now.at(name).max_abs <= error.max_abs;
  });
}

}  // namespace

Experiment::Experiment(Trial& trial, const Call& call, const Finding& finding, Clock::time_point deadline)
    : trial_(trial),
      call_(call),
      finding_(finding),
      deadline_(deadline),
      comes_and_goes_(finding.diagnosis.pattern.id == PatternId::intermittent ||
                      finding.diagnosis.pattern.id == PatternId::unsteady),
      non_finite_(gravest(finding.symptoms.wrong)),
      is_out_of_range_(non_finite_ || finding.diagnosis.pattern.id == PatternId::capped_loss) {}

bool Experiment::can_repeat(const Finding& finding) {
  constexpr std::array kinds{FindingKind::wrong_value, FindingKind::error,         FindingKind::crash,
                             FindingKind::wrong_shape, FindingKind::memory_damage, FindingKind::out_of_memory};
  const bool needs_threads = finding.diagnosis.pattern.id == PatternId::only_beside_other_threads;
  const bool needs_others = needs_threads || (finding.call == threads_call && finding.kind != FindingKind::wrong_value);
  return std::ranges::count(kinds, finding.kind) > 0 && !needs_others;
}

Probe Experiment::original() const {
  return {.response = Response::fails,
          .subject = call_.subject,
          .errors = finding_.errors,
          .worst = finding_.diagnosis.sequence};
}

Outcome Experiment::ask(const Problem& problem) {
  Conditions conditions = call_.conditions;
  if (comes_and_goes_) conditions.schedule += ++calls_;
  return trial_.ask(problem, conditions);
}

Probe Experiment::judged(Probe probe, const Outcome& outcome, const Probe& before) const {
  Subject& subject = *probe.subject;
  const Outcome& first = call_.outcome;
  const bool has_answer =
      outcome.kind == Outcome::Kind::computed && shape_fault(subject.problem, outcome.outputs).empty();
  if (finding_.kind != FindingKind::wrong_value) {
    const bool is_about_memory = finding_.kind == FindingKind::memory_damage;
    probe.is_right = has_answer && (!is_about_memory || outcome.damage.empty());
    const bool is_alike = outcome.kind == first.kind && outcome.exception == first.exception;
    if (probe.is_right) probe.response = Response::passes;
    if (!probe.is_right && is_alike) probe.response = Response::fails;
    return probe;
  }
  if (!has_answer) return probe;
  const Tolerance& tolerance = trial_.settings.tolerance;
  const Arrays outputs = trial_.judged_outputs(subject, outcome.outputs);
  probe.errors = compare(subject, outputs, tolerance);
  probe.is_right = !diverges(probe.errors);
  if (probe.is_right) {
    if (has_shrunk(probe.errors, before.errors)) probe.response = Response::passes;
    return probe;
  }
  if (largest(probe.errors, &OutputErrors::over_budget) < clear_failure) return probe;
  probe.is_wrong = true;
  if (!comes_and_goes_ && !has_like(wrong_elements(subject, outputs, probe.errors, tolerance), non_finite_))
    return probe;
  probe.response = Response::fails;
  probe.worst = find_bad_sequences({subject, tolerance, outputs}).worst;
  return probe;
}

bool Experiment::is_right_now() { return judged({.subject = call_.subject}, ask(call_.problem), original()).is_right; }

int Experiment::failures_in(int calls) {
  int failures = 0;
  for (int i = 0; i < calls; ++i) {
    if (judged({.subject = call_.subject}, ask(call_.problem), original()).fails()) ++failures;
  }
  return failures;
}

Probe Experiment::on(const Problem& changed, const Probe& before, const std::function<bool(const Subject&)>& is_fit) {
  constexpr double always_affordable = 1e6;
  constexpr double most_growth = 2.5;
  if (Clock::now() > deadline_ || !is_valid(changed)) return {};
  if (problem_cost(changed.op, changed.sizes()) > std::max(always_affordable, most_growth * before.subject->cost()))
    return {};
  Probe blank{.owner = std::make_shared<Subject>(changed, trial_.settings.tolerance.kind != Tolerance::Kind::strict)};
  blank.subject = &adapted(*blank.owner, trial_.settings.contract);
  if (trial_.assumes(Assumption::feasible) && breaks_feasible(*blank.subject)) return {};
  if (is_fit && !is_fit(*blank.subject)) return {};
  Probe probe;
  for (int i = 0; i < (comes_and_goes_ ? tries_for_chance : 1); ++i) {
    if (Clock::now() > deadline_) return {};
    probe = judged(blank, ask(blank.problem()), before);
    if (!probe.passes()) break;
  }
  return probe;
}

}  // namespace losscheck
