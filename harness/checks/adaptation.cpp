#include "harness/checks/adaptation.h"

#include "cases/transform.h"

namespace losscheck {
namespace {

Subject& with_finite_logits(Subject& subject) {
  if (!has_non_finite(subject.problem, Region::sequences)) return subject;
  return subject.variant("finite", [&] { return with_finite_values(subject.problem, Region::sequences); });
}

Subject& with_zero_infinity(Subject& subject) {
  if (!spec(subject.problem.op).is_loss() || subject.problem.options.zero_infinity) return subject;
  return subject.variant("zero_infinity", [&] {
    Problem problem = subject.problem;
    problem.options.zero_infinity = true;
    return problem;
  });
}

Subject& with_feasible_sequences(Subject& subject) {
  const std::vector<Index> feasible = subject.sequences_with_a_path();
  if (!breaks_feasible(subject) || feasible.empty()) return subject;
  return subject.variant("feasible", [&] { return select_sequences(subject.problem, feasible); });
}

}  // namespace

bool breaks_feasible(const Subject& subject) {
  return !subject.problem.options.zero_infinity &&
         std::ssize(subject.sequences_with_a_path()) < subject.problem.sizes().batch;
}

Subject& adapted(Subject& subject, const Contract& contract) {
  Subject* current = &subject;
  if (contract.assumes(Assumption::float32_math)) current = &current->in_float32_math();
  if (contract.assumes(Assumption::finite_logits)) current = &with_finite_logits(*current);
  if (contract.takes(Form::always_zero_infinity)) current = &with_zero_infinity(*current);
  if (contract.assumes(Assumption::feasible)) current = &with_feasible_sequences(*current);
  return *current;
}

}  // namespace losscheck
