#include "reports/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "reports/text.h"

namespace losscheck {
namespace {

const char* headline(const RunRecord& run) {
  if (!run.complete) return "UNFINISHED";
  if (run.exit_status() == 0) return "PASS";
  if (run.exit_status() == 1) return "FAIL";
  return run.count(Verdict::pass) + run.count(Verdict::known) == 0 ? "NOTHING JUDGED" : "NOT PROVEN";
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
  const std::string verdict = divergence->is_known() ? "KNOWN (" + divergence->known_reason + ")" : "DIVERGED";
  std::set<const TrialRecord*> trials;
  for (const auto& member : members) trials.insert(member.first);
  return fmt::format("{}: {} fails {} on {}: {}", verdict, trial->origin.candidate, divergence->check,
                     counted(std::ssize(trials), "problem"), cause.sentence);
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
  return others.empty() ? text : text + fmt::format("also:      {}\n", listed(others));
}

std::vector<DivergenceGroup> group_divergences(const RunRecord& run) {
  std::vector<Clue> clues;
  std::vector<std::pair<const TrialRecord*, const Divergence*>> sources;
  for (const TrialRecord& trial : run.trials) {
    for (const Divergence& found : trial.divergences) {
      sources.emplace_back(&trial, &found);
      clues.push_back({.candidate = trial.origin.candidate,
                       .known_reason = found.known_reason,
                       .op = trial.op,
                       .pattern = found.pattern,
                       .triggers = found.triggers,
                       .excuse = found.excuse,
                       .message = found.details,
                       .large = trial.cost > largest_cost_for_mistakes,
                       .stored = trial.stored});
    }
  }
  std::vector<DivergenceGroup> groups;
  for (const Cause& cause : find_causes(std::move(clues))) {
    DivergenceGroup& group = groups.emplace_back(DivergenceGroup{.members = {}, .cause = cause});
    for (const std::size_t i : cause.members) group.members.push_back(sources[i]);
    // The example must show what the heading says.
    std::ranges::stable_sort(group.members, {}, [&](const auto& member) {
      const Divergence& found = *member.second;
      return std::tuple(found.triggers.empty(), found.pattern.id != cause.pattern.id, found.excuse.size(),
                        example_rank(*member.first));
    });
  }
  std::ranges::stable_sort(groups, {}, [](const DivergenceGroup& group) {
    return std::pair(group.members.front().second->is_known(), -std::ssize(group.members));
  });
  return groups;
}

std::pair<bool, double> example_rank(const TrialRecord& trial) { return {!trial.has_elements, trial.cost}; }

std::string verdict_text(const TrialRecord& trial) {
  if (trial.absent.empty()) return to_string(trial.verdict);
  return fmt::format("{} (no {})", to_string(trial.verdict), fmt::join(trial.absent, ", no "));
}

std::string closing_line(const RunRecord& run) {
  std::string line = fmt::format("{}: {} passed, {} diverged, {} inconclusive, {} unsupported", headline(run),
                                 run.count(Verdict::pass), run.count(Verdict::diverged),
                                 run.count(Verdict::inconclusive), run.count(Verdict::unsupported));
  if (run.count(Verdict::known) > 0) line += ", " + counted(run.count(Verdict::known), "known failure");
  if (run.count(Verdict::not_run) > 0) line += fmt::format(", {} not run", run.count(Verdict::not_run));
  for (const TrialRecord& trial : run.trials) {
    if (trial.stored && !trial.absent.empty())
      line += fmt::format(" ({} holds no {})", trial.origin.candidate, fmt::join(trial.absent, " and no "));
  }
  return run.emulated ? line + " (on the CPU emulator, not on a GPU)" : line;
}

std::string to_markdown(const RunRecord& run) {
  constexpr std::size_t most_groups = 40;
  const auto gpu = run.environment.find("gpu");
  std::string text = fmt::format("## losscheck{}\n\n**{}**\n\n",
                                 gpu == run.environment.end() ? "" : " on " + html_escaped(gpu->second),
                                 html_escaped(closing_line(run)));
  for (const auto& lines : {opening_lines(run), run.hints, remarks(run, false), objections(run)}) {
    for (const std::string& line : lines) text += "- " + html_escaped(line) + "\n";
  }
  const std::vector<DivergenceGroup> groups = group_divergences(run);
  for (std::size_t i = 0; i < std::min(groups.size(), most_groups); ++i) {
    text += fmt::format("\n<details><summary>{}</summary><pre>\n{}</pre></details>\n",
                        html_escaped(groups[i].heading()), html_escaped(groups[i].paragraph()));
  }
  return groups.size() > most_groups
             ? text + fmt::format("\nThe JSON results hold {} more causes.\n", groups.size() - most_groups)
             : text;
}

}  // namespace losscheck
