// What a trial requires of an answer, and how it stores what it finds.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "harness/checks/trial.h"
#include "harness/judging/symptoms.h"
#include "reports/text.h"

namespace losscheck {
namespace {

std::string misfit_output(const Problem& problem, const Arrays& outputs) {
  const OpSpec& op = spec(problem.op);
  for (const auto& [name, tensor] : outputs) {
    const auto array = std::ranges::find(op.outputs, name, &ArraySpec::name);
    if (array == op.outputs.end()) return fmt::format("it returned '{}', which is no output of {}", name, op.name);
    const Shape shape = array->shape(problem.sizes());
    if (tensor.shape() == shape) continue;
    const bool is_reduced = array->role == Role::loss && tensor.size() == 1;
    return fmt::format("{} has shape {}; expected {}{}", name, to_string(tensor.shape()), to_string(shape),
                       is_reduced ? ": one for each sequence, with no sum or mean" : "");
  }
  return "";
}

FindingKind kind_of_failure(Outcome::Kind kind) {
  switch (kind) {
    case Outcome::Kind::crash: return FindingKind::crash;
    case Outcome::Kind::timeout: return FindingKind::timeout;
    case Outcome::Kind::out_of_memory: return FindingKind::out_of_memory;
    default: return FindingKind::error;
  }
}

/// The outputs that a whole answer has, and that this one lacks.
std::set<std::string> absent_outputs(const Call& call) {
  std::set<std::string> absent;
  for (const ArraySpec& array : spec(call.problem.op).outputs) {
    const bool is_due = array.role != Role::occupancy && array.role != Role::stage;
    if (is_due && !call.outputs().contains(array.name)) absent.insert(array.name);
  }
  if (call.outcome.reduced_loss) absent.erase(names::loss);
  return absent;
}

/// Until a diagnosis knows better.
Pattern pattern_of_kind(FindingKind kind) {
  switch (kind) {
    case FindingKind::different_bits: return {PatternId::differs_between_runs};
    case FindingKind::error: return {PatternId::error_on_valid_input};
    case FindingKind::crash: return {PatternId::crashes};
    case FindingKind::timeout: return {PatternId::hangs};
    case FindingKind::out_of_memory: return {PatternId::out_of_memory};
    case FindingKind::wrong_shape: return {PatternId::misshapen_outputs};
    case FindingKind::memory_damage: return {PatternId::writes_outside};
    case FindingKind::negative_loss: return {PatternId::negative_loss};
    case FindingKind::impossible_gradient: return {PatternId::impossible_gradient};
    case FindingKind::nonzero_padding: return {PatternId::only_in_padding};
    case FindingKind::nonzero_row_sum: return {PatternId::nonzero_row_sums};
    case FindingKind::broken_law: return {PatternId::pruned_loss_disagrees};
    case FindingKind::printed:
    case FindingKind::accepted_bad_input:
    case FindingKind::wrong_value: break;
  }
  return {PatternId::undiagnosed};
}

}  // namespace

std::string shape_fault(const Problem& problem, const Arrays& outputs) {
  const std::string& first = spec(problem.op).outputs.front().name;
  return outputs.contains(first) ? misfit_output(problem, outputs) : "it returned no " + first;
}

// A dump is judged on whichever outputs it holds.
std::string Trial::shape_fault_of(const Call& call) const {
  return candidate.traits().stored ? misfit_output(call.problem, call.outputs())
                                   : shape_fault(call.problem, call.outputs());
}

// Misshapen outputs cannot stand in a problem file.
CallRecord Trial::record_of(const Call& call) const {
  const bool has_outputs = call.subject != nullptr && shape_fault_of(call).empty();
  return {call.step.label, call.problem, has_outputs ? call.outputs() : Arrays()};
}

bool Trial::require_answer(const Call& call) {
  const Outcome& outcome = call.outcome;
  if (outcome.kind == Outcome::Kind::out_of_memory && is_promised(Promise::lean_memory)) throw std::bad_alloc();
  if (outcome.kind != Outcome::Kind::computed) {
    flag(call, kind_of_failure(outcome.kind), outcome.message, {.exception = outcome.exception});
    return false;
  }
  const std::string fault = shape_fault_of(call);
  if (!fault.empty()) {
    flag(call, FindingKind::wrong_shape, fault);
    return false;
  }
  record.absent.merge(absent_outputs(call));

  Symptoms symptoms;
  std::vector<std::string> sentences;
  for (const Damage& damage : outcome.damage) {
    symptoms.arrays.insert(damage.array);
    sentences.push_back((damage.inside ? "it changed its input " : "it wrote outside ") + damage.array);
  }
  if (!sentences.empty())
    flag(call, FindingKind::memory_damage, fmt::format("{}", fmt::join(sentences, "; ")), symptoms);
  return true;
}

Arrays Trial::judged_outputs(Subject& given, const Arrays& outputs, const Arrays& repeated) const {
  const Arrays tolerated = is_promised(Promise::no_frames) ? outputs : tolerate_conventions(given.problem, outputs);
  return repeated.empty() ? tolerated : without_repeated_errors(given, tolerated, repeated, settings.tolerance);
}

Errors Trial::errors_of(const Call& call, const Arrays& repeated) const {
  if (call.subject == nullptr || !shape_fault_of(call).empty()) return {};
  Errors errors = compare(*call.subject, judged_outputs(*call.subject, call.outputs(), repeated), settings.tolerance);
  if (const auto& reduced = call.outcome.reduced_loss)
    errors[names::loss] = compare(*call.subject, *reduced, settings.tolerance);
  return errors;
}

void Trial::require_accurate(const Call& call, const Subject* source, const Arrays& earlier) {
  const Errors errors = errors_of(call);
  if (call.number == 0) baseline_errors = errors;
  if (!diverges(errors)) {
    const std::optional<Inaccuracy> measured = worst_inaccuracy(*call.subject, call.outputs(), errors);
    if (measured && (!inaccuracy || measured->share > inaccuracy->share)) inaccuracy = measured;
    return;
  }
  // If the answer that this call derives from was reported as wrong, only what is wrong beyond that counts.
  const bool has_reported_source = source != nullptr && was_reported(*source);
  const Arrays repeated = has_reported_source ? earlier : Arrays();
  if (!repeated.empty() && !diverges(errors_of(call, repeated))) return;
  flag(call, FindingKind::wrong_value, "", {}, repeated);
  // Under a special circumstance, the same problem's plain answer may still be right.
  if (!call.step.circumstance) reported_.insert(call.subject);
}

void Trial::require_same_bits(const Call& call, const Arrays& earlier) {
  const Spread spread = bit_spread(earlier, call.outputs());
  if (spread.count == 0) return;
  if (assumes(Assumption::unordered_sums)) {
    require_accurate(call, &subject, earlier);
    return;
  }
  const auto [first, second] = with_digits_that_differ(spread.one, spread.other);
  // Bits that change from run to run would change under any circumstance.
  const bool has_varied = std::ranges::any_of(flagged, [](const Flagged& found) {
    return found.finding.diagnosis.pattern.id == PatternId::differs_between_runs;
  });
  const std::optional<Pattern> cause = has_varied ? std::nullopt : call.step.circumstance;
  flag(call, FindingKind::different_bits,
       fmt::format("differs {} by {:.0f} ulps: {}{} was {}, then {}; {} elements differ",
                   cause ? "from the plain call" : "between runs", spread.ulps, spread.output,
                   to_string(unravel(spread.at, earlier.at(spread.output).shape())), first, second, spread.count),
       {.arrays = spread.outputs}, was_reported(subject) ? earlier : Arrays(), cause);
}

bool Trial::require_unchanged(const Call& call, const Subject& source, const Arrays& earlier) {
  const std::size_t found_before = flagged.size();
  require_accurate(call, &source, earlier);
  if (is_promised(Promise::same_bits) && flagged.size() == found_before) require_same_bits(call, earlier);
  return bit_spread(earlier, call.outputs()).count == 0;
}

void Trial::flag(const Call& call, FindingKind kind, const std::string& message, Symptoms symptoms,
                 const Arrays& repeated, const std::optional<Pattern>& pattern) {
  Finding finding;
  finding.check = check_;
  finding.call = call.step.id;
  finding.kind = kind;
  finding.message = message;
  if (call.number > 0) finding.message = "call: " + call.step.label + (message.empty() ? "" : "\n" + message);
  finding.symptoms = std::move(symptoms);
  finding.shown = record_of(call);
  finding.run = call.number;
  finding.history = history_;
  finding.calls_before = call.number == 0 ? calls_before_baseline_ : calls_before_check_;
  finding.diagnosis.pattern = pattern.value_or(pattern_of_kind(kind));
  // Stored before it is measured, since that takes memory.
  flagged.push_back({std::move(finding), call, repeated});
  add_errors(flagged.back());

  const Finding& latest = flagged.back().finding;
  const bool is_repeat = std::any_of(flagged.begin(), flagged.end() - 1, [&](const Flagged& other) {
    const Finding& before = other.finding;
    return std::tie(before.check, before.call, before.kind) == std::tie(latest.check, latest.call, latest.kind) &&
           before.symptoms.include(latest.symptoms);
  });
  if (is_repeat) flagged.pop_back();
}

void Trial::add_errors(Flagged& found) const {
  const Call& call = found.call;
  Finding& finding = found.finding;
  if (call.subject == nullptr) return;
  Errors errors = errors_of(call, found.repeated);
  for (const auto& [name, expected] : call.subject->expected()) {
    if (errors.contains(name) || !spec(call.problem.op).find(name)->optional) finding.reference[name] = expected;
  }
  if (const auto& reduced = call.outcome.reduced_loss) {
    finding.reference[names::loss] = Tensor::of(Dtype::float64, {}, {expected_sum(*call.subject, *reduced)});
    finding.shown.outputs[names::loss] = reduced->value;
    finding.loss_weights = reduced->weights;
  }
  finding.errors = std::move(errors);
  if (!diverges(finding.errors)) return;
  const Arrays outputs = judged_outputs(*call.subject, call.outputs(), found.repeated);
  finding.symptoms.wrong = wrong_elements(*call.subject, outputs, finding.errors, settings.tolerance);
  if (!found.repeated.empty()) finding.message += "\nerrors that the plain call has too are left out";
}

}  // namespace losscheck
