// The summary on a terminal.
#include <fmt/format.h>

#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

/// With the line that names the device, a suite's output has 40.
constexpr Index screen_lines = 39;
/// Remarks give way to causes, but not these.
constexpr Index fewest_remarks = 6;

Index line_count(const std::string& text) { return std::ranges::count(text, '\n'); }

/// At most `most` lines, of which the last then counts those that are left out.
std::string first_of(std::vector<std::string> lines, Index most, const char* noun) {
  most = std::max<Index>(most, 1);
  const Index left_out = std::ssize(lines) - most + 1;
  if (left_out > 1) {
    lines.resize(most - 1);
    lines.push_back(fmt::format("and {} more {}, which --verbose and --json list", left_out, noun));
  }
  std::string text;
  for (const std::string& line : lines) text += first_line(line) + "\n";
  return text;
}

std::string whole_entry(const DivergenceGroup& group) {
  return fmt::format("\n{}\n{}", group.heading(), indented(group.paragraph(), 2));
}

std::string short_entry(const DivergenceGroup& group) {
  const auto& [trial, found] = group.members.front();
  std::string text = fmt::format("{}\n  smallest:  {}: {}\n", first_line(group.heading()), trial_name(trial->origin),
                                 gist_of(found->details));
  if (!found->excuse.empty()) text += fmt::format("  excuse:    --assume {}\n", to_string(found->excuse));
  return text + fmt::format("  reproduce: {}\n", found->reproduce);
}

std::string one_line_entry(const DivergenceGroup& group) {
  const auto& [trial, found] = group.members.front();
  const std::string excuse = found->excuse.empty() ? "" : "; --assume " + to_string(found->excuse);
  return fmt::format("{} (--case {}{})", group.heading(), shell_word(trial->origin.case_name), excuse);
}

/// Every cause at the length that there is room for, the most common ones at the greatest.
std::string entries_within(const std::vector<DivergenceGroup>& groups, Index room) {
  std::string text;
  for (const DivergenceGroup& group : groups) text += whole_entry(group);
  if (line_count(text) <= room) return text;

  text = "\n";
  std::vector<std::string> rest;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const std::string entry = short_entry(groups[i]);
    const auto later = static_cast<Index>(groups.size() - i - 1);
    const bool fits = i == 0 || line_count(text) + line_count(entry) + later <= room;
    if (fits && rest.empty())
      text += entry;
    else
      rest.push_back(one_line_entry(groups[i]));
  }
  return text + first_of(rest, room - line_count(text), "causes");
}

std::string headings_within(const std::vector<DivergenceGroup>& groups, Index room) {
  std::vector<std::string> lines;
  lines.reserve(groups.size());
  for (const DivergenceGroup& group : groups) lines.push_back(one_line_entry(group));
  return "\n" + first_of(lines, room - 1, "causes");
}

/// Where the reports are, and the flag that excuses all that can be excused.
std::vector<std::string> next_steps(const RunRecord& run, const std::vector<DivergenceGroup>& groups, bool whole) {
  std::vector<std::string> lines;
  Assumptions all;
  for (const DivergenceGroup& group : groups) {
    for (const auto& [trial, found] : group.members) {
      if (!found->is_known()) all.insert(found->excuse.begin(), found->excuse.end());
    }
  }
  const auto is_excused = [&](const Divergence* found) {
    return found->is_known() || (!found->excuse.empty() && std::ranges::includes(all, found->excuse));
  };
  const bool excuses_everything = std::ranges::all_of(
      run.trials, [&](const TrialRecord& trial) { return std::ranges::all_of(trial.findings(), is_excused); });
  if (!all.empty() && groups.size() > 1) {
    lines.push_back(fmt::format("If your inputs allow it, --assume {} excuses {} of these.", to_string(all),
                                excuses_everything ? "all" : "some"));
  }
  for (const DivergenceGroup& group : groups) {
    const Pattern& pattern = group.cause.pattern;
    const char* advice = "If \"{}\" is by design, add --takes {}.";
    if (pattern == Pattern{PatternId::as_if_option_on, {"zero_infinity"}})
      lines.push_back(fmt::format(fmt::runtime(advice), sentence_of(pattern), id_of(Form::always_zero_infinity)));
    if (pattern == Pattern{PatternId::option_only_in_gradient, {"fastemit_lambda"}})
      lines.push_back(fmt::format(fmt::runtime(advice), sentence_of(pattern), id_of(Form::fastemit_gradient_only)));
  }
  if (whole || groups.empty()) return lines;
  const std::filesystem::path folder =
      std::filesystem::path(groups.front().members.front().second->report).parent_path();
  lines.push_back("Each divergence has a report: " + shell_command({"verify", "show", folder, "--html", "index.html"}));
  return lines;
}

}  // namespace

std::string summary_text(const RunRecord& run, bool whole, bool verbose) {
  constexpr Index unlimited = Index{1} << 40U;
  const Index screen = whole ? unlimited : screen_lines;
  const std::vector<DivergenceGroup> groups = group_divergences(run);
  const std::vector<std::string> notes = remarks(run, verbose);

  const std::string opening = first_of(opening_lines(run), screen / 3, "lines");
  // Under the wrong form, the details of a divergence are noise.
  const bool has_hints = !run.hints.empty() && !verbose && run.count(Verdict::diverged) > run.count(Verdict::pass);
  std::vector<std::string> steps = has_hints ? std::vector<std::string>() : next_steps(run, groups, whole);
  for (const std::string& hint : run.hints) steps.push_back("TRY THIS: " + hint);
  std::string closing = first_of(steps, screen / 4, "steps");
  closing += first_of(objections(run), screen / 6, "objections") + closing_line(run) + "\n";
  const Index room = screen - line_count(opening) - line_count(closing) - 1;
  const Index room_for_entries = room - std::min(std::ssize(notes), fewest_remarks);
  const bool is_all_noise = has_hints && run.hints.size() == run.candidates().size();
  const std::string entries =
      is_all_noise ? headings_within(groups, room_for_entries) : entries_within(groups, room_for_entries);
  const std::string above = opening + entries;
  return printable(above + (above.empty() ? "" : "\n") + first_of(notes, room - line_count(entries), "remarks") +
                   closing);
}

}  // namespace losscheck
