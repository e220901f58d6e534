#include "reports/record.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "reports/text.h"

namespace losscheck {
namespace {

void add_shortfalls(const RunRecord& run, const std::string& candidate, std::vector<std::string>& shortfalls) {
  Index with_elements = 0;
  Index judged = 0;
  Index judged_with_elements = 0;
  Index not_run = 0;
  Index without_output = 0;
  std::set<std::string> absent;
  for (const TrialRecord& trial : run.trials) {
    if (trial.origin.candidate != candidate) continue;
    const bool is_judged = trial.verdict == Verdict::pass || trial.verdict >= Verdict::known;
    if (trial.has_elements) ++with_elements;
    if (is_judged) ++judged;
    if (is_judged && trial.has_elements) ++judged_with_elements;
    if (trial.cut_short) ++not_run;
    if (trial.stored || trial.absent.empty()) continue;
    ++without_output;
    absent.insert(trial.absent.begin(), trial.absent.end());
  }

  if (without_output > 0) {
    shortfalls.push_back(fmt::format("{} returned no {} on {}", candidate, fmt::join(absent, " or "),
                                     counted(without_output, "problem")));
  }
  if (not_run > 0)
    shortfalls.push_back(fmt::format("{} could not be run on {}", candidate, counted(not_run, "problem")));
  if (judged == 0) {
    shortfalls.push_back(candidate + " passed no problem");
  } else if (with_elements > 0 && judged_with_elements == 0) {
    shortfalls.push_back(candidate + " passed only problems whose arrays are empty");
  }
}

}  // namespace

std::vector<const Divergence*> TrialRecord::findings() const {
  std::vector<const Divergence*> all;
  for (const auto* list : {&divergences, &further}) {
    for (const Divergence& divergence : *list) all.push_back(&divergence);
  }
  return all;
}

const char* to_string(Verdict verdict) {
  constexpr std::array names{"unsupported", "pass", "not run", "inconclusive", "known failure", "DIVERGED"};
  return names[static_cast<std::size_t>(verdict)];
}

Index RunRecord::count(Verdict verdict) const { return std::ranges::count(trials, verdict, &TrialRecord::verdict); }

std::set<std::string> RunRecord::candidates() const {
  std::set<std::string> names;
  for (const TrialRecord& trial : trials) names.insert(trial.origin.candidate);
  return names;
}

std::vector<std::string> RunRecord::shortfalls() const {
  if (trials.empty()) return {"no problem was run"};
  std::vector<std::string> all;
  for (const std::string& candidate : candidates()) add_shortfalls(*this, candidate, all);
  return all;
}

int RunRecord::exit_status() const {
  if (count(Verdict::diverged) > 0 || !errors.empty()) return 1;
  return complete && shortfalls().empty() ? 0 : 125;
}

}  // namespace losscheck
