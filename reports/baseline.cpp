#include "reports/baseline.h"

#include <fmt/format.h>

#include <tuple>
#include <utility>

#include "reports/text.h"

namespace losscheck {
namespace {

/// What became of a problem that passed; empty if it still does, under the same checks.
std::string loss_of(const Pin& pin, const TrialRecord* trial) {
  if (trial == nullptr) return "not selected";
  if (trial->verdict == Verdict::diverged) return "";  // That fails the run already, with a report.
  if (trial->verdict != Verdict::pass) return to_string(trial->verdict);
  for (const std::string& check : pin.checks) {
    if (std::ranges::count(trial->checks, check) == 0) return "not put through " + check;
  }
  const std::string& budget = trial->origin.budget;
  if (budget != pin.budget && budget != "strict") return "held to the budget " + budget + ", not " + pin.budget;
  for (const std::string& promise : pin.promises) {
    if (!trial->promises.contains(promise)) return "not held to the promise " + promise;
  }
  for (const Assumption assumption : trial->assumes) {
    if (!pin.assumes.contains(assumption)) return "judged under the new assumption " + id_of(assumption);
  }
  for (const auto& refusal : trial->refusals) {
    if (pin.calls.contains(refusal.first)) return "refused in the call " + refusal.first;
  }
  return "";
}

}  // namespace

std::vector<Pin> read_baseline(const std::filesystem::path& json_file) {
  const RunRecord run = read_run(json_file);
  if (!run.complete) refuse(json_file.string(), ": this run did not finish, so it cannot be a baseline");
  std::vector<Pin> pins;
  for (const TrialRecord& trial : run.trials) {
    if (trial.verdict != Verdict::pass) continue;
    pins.push_back({.candidate = trial.origin.candidate,
                    .case_name = trial.origin.case_name,
                    .dtype = trial.origin.dtype,
                    .seed = trial.origin.seed,
                    .checks = trial.checks,
                    .calls = trial.calls,
                    .budget = trial.origin.budget,
                    .promises = trial.promises,
                    .assumes = trial.assumes});
  }
  if (pins.empty()) refuse(json_file.string(), ": nothing passed in this run, so as a baseline it would pin nothing");
  return pins;
}

void flag_lost_coverage(RunRecord& run) {
  const std::vector<Pin> pins = std::exchange(run.pins, {});
  if (pins.empty()) return;
  std::map<std::tuple<std::string, std::string, std::string, std::uint64_t>, const TrialRecord*> trials;
  for (const TrialRecord& trial : run.trials)
    trials[{trial.origin.candidate, trial.origin.case_name, trial.origin.dtype, trial.origin.seed}] = &trial;

  const std::set<std::string> candidates = run.candidates();
  const bool pins_one = std::ranges::count(pins, pins.front().candidate, &Pin::candidate) == std::ssize(pins);
  const bool is_one_to_one = pins_one && candidates.size() == 1;
  std::map<std::pair<std::string, std::string>, std::vector<const Pin*>> lost;
  for (const Pin& pin : pins) {
    const std::string& candidate = is_one_to_one ? *candidates.begin() : pin.candidate;
    const std::string loss = loss_of(pin, trials[{candidate, pin.case_name, pin.dtype, pin.seed}]);
    if (!loss.empty()) lost[{candidate, loss}].push_back(&pin);
  }

  for (const auto& [what, members] : lost) {
    std::vector<std::string> names;
    for (const Pin* pin : members)
      names.push_back(fmt::format("{} ({}, seed {})", pin->case_name, pin->dtype, pin->seed));
    run.errors.push_back(fmt::format("{} passed {} in the baseline, now {}: {}", what.first,
                                     counted(std::ssize(members), "problem"), what.second, listed(names)));
  }
}

}  // namespace losscheck
