#include "reports/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "reports/text.h"

namespace losscheck {
namespace {

constexpr std::size_t most_listed = 6;

std::string reproducibility(const RunRecord& run, const std::string& candidate) {
  std::set<std::string> checks;
  bool varies = false;
  bool batch_changed_bits = false;
  for (const TrialRecord& trial : run.trials) {
    if (trial.origin.candidate != candidate) continue;
    checks.insert(trial.checks.begin(), trial.checks.end());
    batch_changed_bits |= trial.batch_changed_bits;
    for (const Divergence& divergence : trial.divergences) varies |= divergence.check == "repeatability";
  }
  if (!checks.contains("repeatability")) return "";
  if (varies) return "neither run to run nor batch-invariant";
  if (!checks.contains("batch")) return "run to run";
  return batch_changed_bits ? "run to run (the bits change with the batch or its padding)"
                            : "run to run, and batch-invariant";
}

}  // namespace

std::string trial_name(const Origin& origin) {
  return fmt::format("{}, {}, seed {}", origin.case_name, origin.dtype, origin.seed);
}

std::string describe(const Divergence& divergence) {
  return fmt::format("{}report:    {}\nreproduce: {}\n", divergence.details, divergence.report, divergence.reproduce);
}

std::string DivergenceGroup::heading() const {
  const auto& [trial, divergence] = members.front();
  const std::string verdict =
      divergence->known_reason.empty() ? "DIVERGED" : "KNOWN (" + divergence->known_reason + ")";
  return fmt::format("{}: {} fails {} on {}: {}", verdict, trial->origin.candidate, divergence->check,
                     counted(std::ssize(members), "problem"), divergence->pattern);
}

std::string DivergenceGroup::paragraph() const {
  const auto& [trial, divergence] = members.front();
  std::string text = fmt::format("{}: {}\n{}", members.size() > 1 ? "smallest" : "case", trial_name(trial->origin),
                                 describe(*divergence));
  std::vector<std::string> others;
  std::set<std::string> seen{trial->origin.case_name};
  for (const auto& member : members) {
    if (seen.insert(member.first->origin.case_name).second) others.push_back(member.first->origin.case_name);
  }
  if (others.size() > most_listed) {
    others[most_listed] = fmt::format("and {} more", others.size() - most_listed);
    others.resize(most_listed + 1);
  }
  return others.empty() ? text : text + fmt::format("also:      {}\n", fmt::join(others, ", "));
}

std::vector<DivergenceGroup> group_divergences(const RunRecord& run) {
  std::map<std::array<std::string, 4>, DivergenceGroup> by_pattern;
  for (const TrialRecord& trial : run.trials) {
    for (const Divergence& divergence : trial.divergences) {
      by_pattern[{trial.origin.candidate, divergence.check, divergence.pattern, divergence.known_reason}]
          .members.emplace_back(&trial, &divergence);
    }
  }
  std::vector<DivergenceGroup> groups;
  for (auto& entry : by_pattern) {
    // An example with something in it explains more than an empty batch does.
    std::ranges::stable_sort(entry.second.members, {},
                             [](const auto& member) { return std::pair(!member.first->loss, member.first->cost); });
    groups.push_back(std::move(entry.second));
  }
  std::ranges::stable_sort(groups, std::greater<>(), [](const DivergenceGroup& group) { return group.members.size(); });
  return groups;
}

std::vector<std::string> remarks(const RunRecord& run) {
  std::map<std::string, std::map<std::string, Index>> unjudged;
  std::map<std::string, std::map<std::string, Index>> routes;
  std::set<std::string> candidates;
  for (const TrialRecord& trial : run.trials) {
    candidates.insert(trial.origin.candidate);
    if (!trial.route.empty()) ++routes[trial.origin.candidate][trial.route];
    if (!trial.note.empty()) ++unjudged[trial.origin.candidate + ", " + to_string(trial.verdict)][trial.note];
  }
  const auto tally = [](const std::map<std::string, Index>& counts) {
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [what, count] : counts) parts.push_back(fmt::format("{} ({})", what, count));
    return fmt::format("{}", fmt::join(parts, "; "));
  };
  std::vector<std::string> lines = run.notices;
  for (const auto& [who, notes] : unjudged) lines.push_back(who + ": " + tally(notes));
  for (const auto& [who, taken] : routes) lines.push_back(who + ", route: " + tally(taken));
  for (const std::string& candidate : candidates) {
    const std::string level = reproducibility(run, candidate);
    if (!level.empty()) lines.push_back(fmt::format("{}, same bits: {}", candidate, level));
  }
  for (const std::string& error : run.errors) lines.push_back("FAILED: " + error);
  return lines;
}

std::string closing_line(const RunRecord& run) {
  const int status = run.exit_status();
  std::string line = fmt::format("{}: {} passed, {} diverged, {} inconclusive, {} unsupported",
                                 status == 0    ? "PASS"
                                 : status == 1  ? "FAIL"
                                 : run.complete ? "NOTHING JUDGED"
                                                : "UNFINISHED",
                                 run.count(Verdict::pass), run.count(Verdict::diverged),
                                 run.count(Verdict::inconclusive), run.count(Verdict::unsupported));
  if (run.count(Verdict::known) > 0) line += ", " + counted(run.count(Verdict::known), "known failure");
  if (run.count(Verdict::not_run) > 0) line += fmt::format(", {} not run", run.count(Verdict::not_run));
  return run.emulated ? line + " (on the CPU emulator, not on a GPU)" : line;
}

std::string to_markdown(const RunRecord& run) {
  constexpr std::size_t most_groups = 40;
  const auto gpu = run.environment.find("gpu");
  std::string text =
      fmt::format("## losscheck{}\n\n**{}**\n\n",
                  gpu == run.environment.end() ? "" : " on " + html_escaped(gpu->second), closing_line(run));
  for (const std::string& remark : remarks(run)) text += "- " + html_escaped(remark) + "\n";
  const std::vector<DivergenceGroup> groups = group_divergences(run);
  for (std::size_t i = 0; i < std::min(groups.size(), most_groups); ++i) {
    text += fmt::format("\n<details><summary>{}</summary><pre>\n{}</pre></details>\n",
                        html_escaped(groups[i].heading()), html_escaped(groups[i].paragraph()));
  }
  return groups.size() > most_groups
             ? text + fmt::format("\nThe JSON results hold {} more patterns.\n", groups.size() - most_groups)
             : text;
}

}  // namespace losscheck
