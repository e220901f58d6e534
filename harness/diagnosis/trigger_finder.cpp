#include "harness/diagnosis/trigger_finder.h"

#include "harness/candidates/call_log.h"
#include "reports/causes.h"

namespace losscheck {
namespace {

using Clock = Experiment::Clock;
using namespace std::chrono_literals;

constexpr auto longest_search = 20s;
constexpr int most_searches_in_vain = 6;
/// A new process can take many seconds to start. After this many have agreed, the next is taken to agree too.
constexpr int enough_new_processes = 3;

std::string likeness_of(const Finding& finding) {
  std::string likeness = std::string(id_of(finding.kind)) + " " + manner_of(finding.diagnosis.pattern, finding.message);
  std::set<NonFinite> non_finite;
  for (const WrongElements& wrong : finding.symptoms.wrong)
    non_finite.insert(wrong.non_finite.begin(), wrong.non_finite.end());
  return non_finite.empty() ? likeness : likeness + " " + id_of(*non_finite.begin());
}

/// Whether the call fails in a new process, after `earlier`.
bool fails_anew(const Trial& trial, const Call& call, const Finding& finding, const std::vector<PastCall>& earlier) {
  const std::unique_ptr<Candidate> candidate = trial.settings.start_anew();
  TrialSettings settings = trial.settings;
  settings.log = nullptr;
  Trial fresh(*call.subject, *candidate, settings);
  for (const PastCall& past : earlier) fresh.ask(past.problem, past.conditions);
  return !Experiment(fresh, call, finding, Clock::time_point::max()).is_right_now();
}

/// All that the candidate was asked before the call, as far as it is kept.
std::vector<PastCall> calls_before(const Trial& trial, const Finding& finding) {
  std::vector<PastCall> earlier = trial.settings.earlier_calls;
  if (trial.settings.log != nullptr) earlier = trial.settings.log->first(finding.calls_before);
  for (Index i = 1; i < finding.run && i < std::ssize(finding.history); ++i)
    earlier.push_back({finding.history[i].problem, {}});
  return earlier;
}

/// Whether the call fails each time that it follows the few calls before it, and passes each time that it follows
/// itself.
bool follows_last_calls(Trial& trial, const Call& call, const Finding& finding) {
  constexpr int rounds = 6;
  constexpr std::size_t few = 3;
  const std::vector<PastCall> earlier = calls_before(trial, finding);
  Experiment experiment(trial, call, finding, Clock::time_point::max());
  for (int round = 0; round < rounds; ++round) {
    for (const PastCall& past : std::span(earlier).last(std::min(few, earlier.size())))
      trial.ask(past.problem, past.conditions);
    if (experiment.is_right_now() || !experiment.is_right_now()) return false;
  }
  return true;
}

}  // namespace

std::optional<Needs> TriggerFinder::recall(Experiment& experiment, const Likeness& likeness, Op op) const {
  if (general_.contains({likeness, op})) return general_.at({likeness, op});
  if (!known_.contains(likeness)) return std::nullopt;
  // A problem may set off several faults, or one in several ways, so each removal builds on the last.
  Probe current = experiment.original();
  for (const Needs& needs : known_.at(likeness)) {
    if (!std::ranges::all_of(needs.features, [&](const Feature& feature) { return feature.is_in(*current.subject); }))
      continue;
    const Feature& feature = needs.features.front();
    for (const Problem& way : feature.removals(current)) {
      const Probe probe = experiment.on(way, current, [&](const Subject& subject) { return !feature.is_in(subject); });
      if (probe.is_right) return Needs{.features = needs.features, .experiment = "it passes " + feature.without};
      if (!probe.fails()) continue;
      current = probe;
      break;
    }
  }
  return std::nullopt;
}

// A call that fails steadily here needs earlier calls if it passes in a new process. If it comes and goes, that could
// be chance: then it must do so several times, and each time fail in another process that has had those calls.
bool TriggerFinder::needs_earlier_calls(Trial& trial, const Call& call, const Finding& finding) {
  if (found_with_state_ >= enough_new_processes && found_without_state_ == 0) return true;
  if (!trial.settings.start_anew || (found_with_state_ == 0 && found_without_state_ >= enough_new_processes))
    return false;
  const bool comes_and_goes = sort_of(finding.diagnosis.pattern.id) == PatternSort::chance;
  for (int round = 0; round < (comes_and_goes ? enough_new_processes : 2); ++round) {
    if (fails_anew(trial, call, finding, {})) {
      ++found_without_state_;
      return false;
    }
    if (comes_and_goes && !fails_anew(trial, call, finding, calls_before(trial, finding))) return false;
  }
  ++found_with_state_;
  return true;
}

Needs TriggerFinder::search(Trial& trial, const Call& call, const Finding& finding) {
  // Of a few repeats, so many must fail for a failure that comes and goes to be searched.
  constexpr int repeats = 12;
  constexpr int fewest_failures = 3;
  if (finding.diagnosis.pattern.id == PatternId::intermittent && follows_last_calls(trial, call, finding))
    return {.earlier_calls = true,
            .experiment = "it fails each time after the calls before it, and passes each time after itself"};
  if (needs_earlier_calls(trial, call, finding)) {
    return {.earlier_calls = true, .experiment = "such a call passes as the first of a new process"};
  }
  Experiment experiment(trial, call, finding, Clock::now() + longest_search);
  const bool recurs =
      experiment.comes_and_goes() ? experiment.failures_in(repeats) >= fewest_failures : experiment.failures_in(1) == 1;
  return recurs ? search_triggers(experiment) : Needs();
}

void TriggerFinder::explain(Trial& trial, const Call& call, Finding& finding) {
  if (call.subject == nullptr || !Experiment::can_repeat(finding)) return;
  const Likeness likeness = likeness_of(finding);
  const std::pair key(likeness, call.problem.op);
  const auto start = Clock::now();
  Experiment experiment(trial, call, finding, start + longest_search);
  std::optional<Needs> needs = recall(experiment, likeness, call.problem.op);
  const bool is_marginal = finding.diagnosis.pattern.id == PatternId::near_budget;
  const bool may_search = !is_marginal && time_left_ > 0s && searches_in_vain_[key] < most_searches_in_vain;
  if (!needs && may_search) {
    needs = search(trial, call, finding);
    time_left_ -= Clock::now() - start;
    if (needs->any_input) general_[key] = *needs;
    if (!needs->features.empty()) known_[likeness].push_back(*needs);
    if (needs->triggers().empty()) ++searches_in_vain_[key];
  }
  if (!needs) return;
  finding.diagnosis.triggers = needs->triggers();
  finding.diagnosis.experiment = needs->experiment;
}

}  // namespace losscheck
