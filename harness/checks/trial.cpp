#include "harness/checks/trial.h"

#include <fmt/format.h>

#include "reports/text.h"

namespace losscheck {

std::string shape_fault(const Problem& problem, const Arrays& outputs) {
  const OpSpec& op = spec(problem.op);
  if (!outputs.contains(op.outputs.front().name)) return "it returned no " + op.outputs.front().name;
  for (const auto& [name, tensor] : outputs) {
    const auto array = std::ranges::find(op.outputs, name, &ArraySpec::name);
    if (array == op.outputs.end()) return fmt::format("it returned '{}', which is no output of {}", name, op.name);
    const Shape shape = array->shape(problem.sizes());
    if (tensor.shape() != shape)
      return fmt::format("{} has shape {}; expected {}", name, to_string(tensor.shape()), to_string(shape));
  }
  return "";
}

Trial::Trial(Subject& given, Candidate& judged, TrialSettings asked)
    : subject(given), problem(given.problem), candidate(judged), settings(std::move(asked)) {}

Conditions Trial::scheduled(Conditions conditions) const {
  conditions.schedule = settings.seed * 1000 + history_.size();
  return conditions;
}

Outcome Trial::ask(const Problem& given, const Conditions& conditions) {
  Outcome outcome = candidate.run(given, conditions);
  if (outcome.kind != Outcome::Kind::error || is_ours()) return outcome;
  // Libraries differ on whether there is a loss without frames, so a plain refusal is no fault.
  const Sizes sizes = given.sizes();
  bool has_nothing = sizes.batch == 0 || sizes.frames == 0;
  for (Index b = 0; given.op != Op::ctc && b < sizes.batch; ++b) has_nothing |= given.frames(b) == 0;
  return has_nothing ? Outcome::failure(Outcome::Kind::unsupported, "no frames or no sequences") : outcome;
}

const Run& Trial::baseline() {
  if (!baseline_) baseline_ = record("as given", problem, &subject, scheduled({}), ask(problem, scheduled({})));
  return *baseline_;
}

void Trial::begin_check() { history_ = {baseline().episode}; }

Run Trial::record(const std::string& label, const Problem& given, Subject* judged_by, const Conditions& conditions,
                  Outcome outcome) {
  // Misshapen outputs cannot stand in a problem file.
  history_.push_back(
      {label, given, judged_by != nullptr && shape_fault(given, outcome.outputs).empty() ? outcome.outputs : Arrays()});
  return {history_.back(), judged_by, conditions, std::move(outcome), std::ssize(history_) - 1};
}

std::optional<Run> Trial::call(const std::string& label, Subject& given, Conditions conditions) {
  conditions = scheduled(conditions);
  Outcome outcome = ask(given.problem, conditions);
  if (outcome.kind == Outcome::Kind::unsupported) return std::nullopt;
  Run run = record(label, given.problem, &given, conditions, std::move(outcome));
  require_answer(run);
  return run;
}

void Trial::require_answer(const Run& run) const {
  const Outcome& outcome = run.outcome;
  static const std::map<Outcome::Kind, std::string> kinds{{Outcome::Kind::error, "error"},
                                                          {Outcome::Kind::crash, "crash"},
                                                          {Outcome::Kind::timeout, "timeout"},
                                                          {Outcome::Kind::out_of_memory, "out_of_memory"}};
  if (outcome.kind == Outcome::Kind::out_of_memory && is_ours()) throw std::bad_alloc();
  if (kinds.contains(outcome.kind)) diverge(run, kinds.at(outcome.kind), outcome.message);
  const std::string fault = shape_fault(run.episode.problem, outcome.outputs);
  if (!fault.empty()) diverge(run, "wrong_shape", fault);
  if (!outcome.damage.empty()) diverge(run, "memory_damage", outcome.damage);
}

Errors Trial::errors_of(const Run& run) const {
  return run.subject == nullptr ? Errors() : compare(*run.subject, run.episode.outputs, settings.tolerance, !is_ours());
}

Errors Trial::require_accurate(const Run& run) const {
  Errors errors = errors_of(run);
  if (diverges(errors)) diverge(run, "wrong_value", "");
  return errors;
}

void Trial::require_same_bits(const Run& run, const Arrays& earlier) const {
  const Spread spread = bit_spread(earlier, run.outputs());
  if (spread.count == 0) return;
  const auto [first, second] = told_apart(spread.one, spread.other);
  diverge(run, "different_bits",
          fmt::format("differs between runs by {:.0f} ulps: {}{} was {}, then {}; {} elements differ", spread.ulps,
                      spread.output, to_string(unravel(spread.at, earlier.at(spread.output).shape())), first, second,
                      spread.count));
}

bool Trial::require_unchanged(const Run& run, const Arrays& earlier) const {
  require_accurate(run);
  if (is_ours()) require_same_bits(run, earlier);
  return bit_spread(earlier, run.outputs()).count == 0;
}

void Trial::diverge(const Run& run, const std::string& kind, const std::string& message) const {
  Finding finding{kind, message, run.episode, run.number, history_, {}, errors_of(run), {}};
  if (run.number > 0) finding.message = "call: " + run.episode.label + (message.empty() ? "" : "\n" + message);
  if (run.subject != nullptr) finding.reference = run.subject->expected();
  std::erase_if(finding.reference, [&](const auto& entry) {
    return spec(run.episode.problem.op).find(entry.first)->optional && !finding.errors.contains(entry.first);
  });
  throw Diverged{finding, run};
}

}  // namespace losscheck
