// How a trial calls its candidate. requirements.cpp has what it requires of the answers.
#include "harness/checks/trial.h"

#include "cases/errors.h"
#include "harness/candidates/conversion.h"
#include "harness/checks/adaptation.h"
#include "harness/checks/checks.h"
#include "reports/text.h"

namespace losscheck {
namespace {

const Step as_given{plain_call_id, "as given"};

/// Libraries differ on whether there is a loss without frames.
bool has_nothing_to_align(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  if (sizes.batch == 0 || sizes.frames == 0) return true;
  if (spec(problem.op).customs.agree_without_frames) return false;
  for (Index b = 0; b < sizes.batch; ++b) {
    if (problem.frames(b) == 0) return true;
  }
  return false;
}

}  // namespace

Trial::Trial(Subject& given, Candidate& judged, TrialSettings asked)
    : subject(adapted(given, asked.contract)),
      problem(subject.problem),
      candidate(judged),
      settings(std::move(asked)) {}

// Each call gets its own order of threads on the emulator.
Conditions Trial::scheduled(Conditions conditions) const {
  constexpr std::uint64_t per_seed = 1000;
  constexpr std::uint64_t per_round = std::uint64_t{1} << 40U;
  conditions.schedule = settings.seed * per_seed + round_ * per_round + history_.size();
  return conditions;
}

Outcome Trial::ask(const Problem& given, const Conditions& conditions) {
  // An earlier call of a replay may be of another op, for which a library has another contract.
  const Contract contract =
      given.op == problem.op ? settings.contract : candidate.contract_for(given.op, settings.contract);
  Outcome outcome = run_under(contract, candidate, given, conditions);
  if (settings.log != nullptr) settings.log->add({given, conditions}, outcome);
  return outcome;
}

Outcome Trial::ask_about(Subject& given, const Conditions& conditions) {
  if (assumes(Assumption::feasible) && breaks_feasible(given))
    return Outcome::failure(Outcome::Kind::unsupported, "no sequence has a path, and it assumes feasible");
  return ask(given.problem, conditions);
}

bool Trial::answers_a_plain_problem(const Problem& like) {
  // Several sizes, since the fault may set in at any of them.
  constexpr std::array<Sizes, 3> plain_sizes{{{.batch = 1, .frames = 2, .symbols = 1, .classes = 4, .width = 2},
                                              {.batch = 2, .frames = 6, .symbols = 2, .classes = 4, .width = 3},
                                              {.batch = 4, .frames = 32, .symbols = 7, .classes = 32, .width = 4}}};
  return std::ranges::any_of(plain_sizes, [&](const Sizes& sizes) {
    return ask(plain_problem(like, sizes), {}).kind == Outcome::Kind::computed;
  });
}

bool Trial::has_promised_an_answer(const Problem& given, const Conditions& conditions) const {
  const bool promised_no_frames = is_promised(Promise::no_frames) && has_nothing_to_align(given);
  const bool promised_layout = is_promised(Promise::any_layout) && is_about_strides_or_widths(conditions.layout);
  return promised_no_frames || promised_layout;
}

void Trial::settle_refusal(const Problem& given, const Conditions& conditions, Outcome& outcome) {
  using Kind = Outcome::Kind;
  if (outcome.kind == Kind::refused && has_promised_an_answer(given, conditions) && answers_a_plain_problem(given)) {
    outcome.kind = Kind::error;
    outcome.exception = "NotImplementedError";
    outcome.message = "it refuses what it has promised to answer: " + outcome.message;
  }
  if (outcome.kind == Kind::cannot_run) throw CannotTest(first_line(outcome.message));
  if (outcome.kind == Kind::no_backward) {
    if (!answers_a_plain_problem(given))
      throw CannotTest("its loss has no backward pass: " + first_line(outcome.message));
    outcome.kind = Kind::error;
  }
  if (outcome.kind == Kind::not_implemented) {
    outcome.kind = answers_a_plain_problem(given) ? Kind::error : Kind::unsupported;
    if (outcome.kind == Kind::unsupported) outcome.message = first_line(outcome.message);
  }
  if (outcome.kind == Kind::error && !is_promised(Promise::no_frames) && has_nothing_to_align(given))
    outcome = Outcome::failure(Kind::unsupported, "no frames or no sequences");
}

Call Trial::note_call(const Step& step, const Problem& given, Subject* judged_by, const Conditions& conditions,
                      Outcome outcome) {
  settle_refusal(given, conditions, outcome);
  Call call{step, given, judged_by, conditions, std::move(outcome), std::ssize(history_)};
  const bool is_valid_variant = call.number > 0 && judged_by != nullptr;
  if (call.outcome.kind == Outcome::Kind::refused && is_valid_variant) record.refusals[step.id] = call.outcome.message;
  if (call.outcome.is_unsupported()) return call;
  record.calls.insert(step.id);
  history_.push_back(record_of(call));
  return call;
}

const Call& Trial::baseline() {
  if (baseline_) return *baseline_;
  for (const PastCall& past : settings.earlier_calls) ask(past.problem, past.conditions);
  if (settings.log != nullptr) calls_before_baseline_ = settings.log->count();
  const Conditions conditions = scheduled({});
  return baseline_.emplace(note_call(as_given, problem, &subject, conditions, ask_about(subject, conditions)));
}

void Trial::begin_check(const std::string& name, bool at_any_size, int round) {
  history_ = {record_of(baseline())};
  check_ = name;
  at_any_size_ = at_any_size;
  round_ = round;
  if (settings.log != nullptr && round == 0) calls_before_check_ = settings.log->count();
}

std::optional<Call> Trial::plain_call() {
  if (is_first_round()) return baseline();
  // Some faults are settled once in each process: by a hash seed, an address or an autotuner.
  const bool starts_anew = settings.fresh_process && settings.start_anew && round_ % runs_per_process == 0;
  if (!starts_anew) return call(as_given, subject);
  const Call fresh = attempt_in_fresh_process(as_given);
  return !fresh.outcome.is_unsupported() && require_answer(fresh) ? std::optional(fresh) : std::nullopt;
}

bool Trial::affords(double largest_cost) {
  if (at_any_size_ || subject.cost() <= largest_cost) return true;
  record.skipped[check_] = Skip::too_large;
  return false;
}

std::optional<Call> Trial::attempt(const Step& step, const Problem& given, Subject* judged_by,
                                   const Conditions& conditions) {
  const Conditions own = scheduled(conditions);
  // An invalid problem stays out of the log, since no report could hold it.
  Outcome outcome =
      judged_by == nullptr ? run_under(settings.contract, candidate, given, own) : ask_about(*judged_by, own);
  Call call = note_call(step, given, judged_by, own, std::move(outcome));
  if (call.outcome.is_unsupported()) return std::nullopt;
  return call;
}

std::optional<Call> Trial::call(const Step& step, Subject& given, const Conditions& conditions) {
  std::optional<Call> call = attempt(step, given.problem, &given, conditions);
  return call && require_answer(*call) ? call : std::nullopt;
}

std::vector<Call> Trial::attempt_together(const Step& step, const std::vector<Subject*>& given,
                                          const Conditions& conditions) {
  const Conditions own = scheduled(conditions);
  std::vector<Problem> problems;
  problems.reserve(given.size());
  for (const Subject* one : given) problems.push_back(one->problem);
  std::vector<Outcome> outcomes = run_together_under(settings.contract, candidate, problems, own);
  std::vector<Call> calls;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (settings.log != nullptr) settings.log->add({problems[i], own}, outcomes[i]);
    Step numbered = step;
    numbered.label += " " + std::to_string(i + 1) + " of " + std::to_string(given.size()) + " at once";
    Call call = note_call(numbered, problems[i], given[i], own, std::move(outcomes[i]));
    if (!call.outcome.is_unsupported()) calls.push_back(std::move(call));
  }
  return calls;
}

Call Trial::attempt_in_fresh_process(const Step& step) {
  const Conditions conditions = scheduled({});
  const auto fresh = settings.start_anew();
  return note_call(step, problem, &subject, conditions, run_under(settings.contract, *fresh, problem, conditions));
}

}  // namespace losscheck
