#include "harness/running/replay.h"

#include <fmt/format.h>

#include <chrono>

#include "harness/candidates/conversion.h"
#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

using Calls = std::vector<PastCall>;

/// For a fault whose rate is unknown.
constexpr int ample_runs = 200;
/// Those that a report carries when they have not been tried.
constexpr std::size_t untried_calls = 64;

Calls latest(const Calls& calls, std::size_t count) {
  return {calls.end() - static_cast<Index>(std::min(count, calls.size())), calls.end()};
}

Replay after(const Calls& calls, int runs, const std::string& remark) {
  Replay replay{.runs = runs, .remark = remark};
  for (const PastCall& call : calls) replay.earlier_calls.push_back(to_document(call));
  return replay;
}

Replay only_after(const Calls& calls) {
  return after(calls, 1,
               fmt::format("it shows after {}, which the report holds", counted(std::ssize(calls), "earlier call")));
}

/// One finding, tried in new processes.
class Search {
 public:
  Search(Subject& subject, TrialSettings settings, const Finding& finding)
      : subject_(subject), settings_(std::move(settings)), finding_(finding) {
    settings_.runs = 1;
    settings_.earlier_calls.clear();
    settings_.log = nullptr;
  }

  /// `likely` holds the calls that a finding like this one needed, if there is one.
  [[nodiscard]] Replay run(const Calls& earlier, const Calls& likely) const {
    if (!likely.empty() && fails_after(likely)) return only_after(likely);
    if (const std::optional<Replay> replay = by_repeating()) return *replay;
    const Calls needed = needed_calls(earlier);
    if (!needed.empty()) return only_after(needed);
    return after(latest(earlier, untried_calls), ample_runs,
                 "it did not come back in a new process, so a replay may pass");
  }

 private:
  /// Each `attempt` has its own order of threads on the emulator, and the first has that of the finding.
  [[nodiscard]] bool fails(Candidate& candidate, int attempt = 0) const {
    TrialSettings settings = settings_;
    settings.seed += attempt;
    Trial trial(subject_, candidate, settings);
    const Judgement judgement = judge(trial, {.only = {finding_.check}}, false);
    return !judgement.findings.empty();
  }

  [[nodiscard]] bool fails_after(const Calls& calls) const {
    const std::unique_ptr<Candidate> candidate = settings_.start_anew();
    for (const PastCall& call : calls)
      std::ignore = run_under(candidate->contract_for(call.problem.op, settings_.contract), *candidate, call.problem,
                              call.conditions);
    return fails(*candidate);
  }

  /// Nothing if it never fails on its own.
  [[nodiscard]] std::optional<Replay> by_repeating() const {
    const bool ends_process = finding_.kind == FindingKind::crash || finding_.kind == FindingKind::timeout;
    const bool is_slow = subject_.cost() > medium_cost || settings_.fresh_process;
    const int enough_failures = ends_process || is_slow ? 2 : 8;
    const int most_tries = is_slow ? 8 : 64;
    const std::unique_ptr<Candidate> candidate = settings_.start_anew();
    int tries = 0;
    int failures = 0;
    while (tries < most_tries && failures < enough_failures) {
      if (fails(*candidate, tries)) ++failures;
      ++tries;
    }
    if (failures == 0) return std::nullopt;
    if (failures == tries) {
      if (fails_after({})) return Replay();
      return Replay{.runs = ample_runs, .remark = "it shows in some processes and not in others"};
    }
    // So many failures are due in a replay that it has some even if their rate was measured three times too high.
    constexpr int failures_due = 24;
    return Replay{.runs = failures_due * tries / failures,
                  .remark = fmt::format("it comes and goes: {} of {} tries failed in a new process", failures, tries)};
  }

  /// The shortest run of the latest calls after which it fails, or just the first of those; none if there is none.
  [[nodiscard]] Calls needed_calls(const Calls& earlier) const {
    constexpr std::size_t growth = 8;
    std::size_t too_few = 0;
    std::size_t enough = 0;
    while (enough == 0 && too_few < earlier.size()) {
      const std::size_t count = std::clamp<std::size_t>(growth * too_few, 1, earlier.size());
      if (fails_after(latest(earlier, count)))
        enough = count;
      else
        too_few = count;
    }
    if (enough == 0) return {};
    while (enough - too_few > 1) {
      const std::size_t middle = (too_few + enough) / 2;
      if (fails_after(latest(earlier, middle)))
        enough = middle;
      else
        too_few = middle;
    }
    const Calls needed = latest(earlier, enough);
    return enough > 1 && fails_after({needed.front()}) ? Calls{needed.front()} : needed;
  }

  Subject& subject_;
  TrialSettings settings_;
  const Finding& finding_;
};

}  // namespace

Replay ReplayFinder::find(Subject& subject, const TrialSettings& settings, const TrialRecord& record,
                          const Finding& finding) {
  constexpr double most_seconds = 30;
  const Diagnosis& diagnosis = finding.diagnosis;
  std::string likeness = manner_of(diagnosis.pattern, finding.message);
  if (diagnosis.triggers.empty()) likeness += id_of(Pattern{diagnosis.pattern.id});
  for (const Pattern& trigger : diagnosis.triggers) likeness += " " + id_of(trigger);
  const std::pair key(finding.check, likeness);
  const auto precedent = precedents_.find(key);
  // Only the smallest example of each cause is searched in full; the others borrow from it.
  const bool is_example = precedent == precedents_.end() || example_rank(record) < precedent->second.rank;
  Calls needed_by_example;
  if (!is_example) {
    const Replay& example = precedent->second.replay;
    if (example.earlier_calls.empty())
      return {.runs = example.runs, .remark = example.runs > 1 ? "others like it come and go" : ""};
    // The calls that it needs may be its own, so they are searched for while there is time.
    if (seconds_spent_ > most_seconds) {
      return after(latest(log.first(finding.calls_before), untried_calls), example.runs,
                   "others like it depend on earlier calls, so the report holds the latest");
    }
    for (const Document& call : example.earlier_calls) needed_by_example.push_back(to_past_call(call));
  }

  const auto start = std::chrono::steady_clock::now();
  TrialSettings own = settings;
  own.fresh_process = finding.call == fresh_process_call;
  Replay replay = Search(subject, own, finding).run(log.first(finding.calls_before), needed_by_example);
  seconds_spent_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (is_example) precedents_[key] = {example_rank(record), replay};
  return replay;
}

Replay untried_replay(const Finding& finding) {
  const PatternId pattern = finding.diagnosis.pattern.id;
  const bool comes_and_goes = pattern == PatternId::intermittent || pattern == PatternId::unsteady ||
                              pattern == PatternId::differs_between_runs ||
                              pattern == PatternId::only_beside_other_threads;
  return {.runs = comes_and_goes ? ample_runs : 1};
}

}  // namespace losscheck
