// What a summary says beside the divergences. All of it is derived from the trials' records.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

using Trials = std::vector<const TrialRecord*>;
using Lines = std::vector<std::string>;
using Counts = std::map<std::string, Index>;

std::string tally(const Counts& counts) {
  Lines parts;
  for (const auto& [what, count] : counts) parts.push_back(fmt::format("{} ({})", what, count));
  return fmt::format("{}", fmt::join(parts, ", "));
}

/// "3 problems: ragged/ctc, tiny/ctc"
std::string problems_of(const Trials& trials) {
  Lines cases;
  std::set<std::string> seen;
  for (const TrialRecord* trial : trials) {
    if (seen.insert(trial->origin.case_name).second) cases.push_back(trial->origin.case_name);
  }
  return fmt::format("{}: {}", counted(std::ssize(trials), "problem"), listed(cases));
}

/// Adds at most a few of `lines`, each after `lead`.
void add_few(Lines& all, const std::string& lead, const Lines& lines) {
  constexpr std::size_t most_shown = 8;
  for (std::size_t i = 0; i < std::min(lines.size(), most_shown); ++i) all.push_back(lead + lines[i]);
  if (lines.size() > most_shown)
    all.push_back(fmt::format("{}and {} more, which --json lists", lead, lines.size() - most_shown));
}

void add_by_reason(Lines& all, const std::string& lead, const std::map<std::string, Trials>& reasons) {
  Lines lines;
  for (const auto& [reason, trials] : reasons) lines.push_back(fmt::format("{} ({})", reason, problems_of(trials)));
  add_few(all, lead, lines);
}

/// Whole ops get one line, if any. A refusal inside an op that the candidate takes is a hole in its coverage, and is
/// named.
void add_refusals(Lines& lines, const std::string& candidate, const Trials& trials, bool verbose) {
  std::set<std::string> taken;
  for (const TrialRecord* trial : trials) {
    if (trial->verdict != Verdict::unsupported) taken.insert(trial->op);
  }
  Counts other_ops;
  std::map<std::string, Trials> refused;
  for (const TrialRecord* trial : trials) {
    for (const auto& [call, reason] : trial->refusals)
      refused[fmt::format("{}, in the call {}: {}", trial->op, call, reason)].push_back(trial);
    if (trial->verdict != Verdict::unsupported) continue;
    if (taken.empty())
      refused[trial->note].push_back(trial);
    else if (taken.contains(trial->op))
      refused[trial->op + ": " + trial->note].push_back(trial);
    else
      ++other_ops[trial->op];
  }
  if (verbose && !other_ops.empty())
    lines.push_back(fmt::format("{}, unsupported ops: {}", candidate, tally(other_ops)));
  add_by_reason(lines, candidate + ", unsupported: ", refused);
}

void add_unjudged(Lines& lines, const std::string& candidate, const Trials& trials) {
  std::map<std::string, Trials> not_run;
  std::map<std::string, Trials> inconclusive;
  std::map<std::string, Trials> notes;
  for (const TrialRecord* trial : trials) {
    if (trial->cut_short) not_run[trial->note].push_back(trial);
    if (trial->verdict == Verdict::inconclusive) inconclusive[trial->note].push_back(trial);
    for (const std::string& remark : trial->remarks) notes[remark].push_back(trial);
    if (trial->stored && !trial->absent.empty()) {
      lines.push_back(fmt::format("{}: it holds no {}, so only the rest is judged", candidate,
                                  fmt::join(trial->absent, " and no ")));
    }
  }
  add_by_reason(lines, candidate + ", not run: ", not_run);
  add_by_reason(lines, candidate + ", inconclusive: ", inconclusive);
  add_by_reason(lines, candidate + ", note: ", notes);
}

const char* explanation(Skip skip) {
  switch (skip) {
    case Skip::not_asked: return "as --check or --skip-check leaves them out";
    case Skip::only_when_named: return "unless --check names them";
    case Skip::too_large: return "on large problems, whole or in part, unless --check names them";
    case Skip::unsupported: return "as it takes none of their calls";
    case Skip::no_answer: return "where the plain call gave no answer";
    case Skip::answer_only: return "on most generated cases, unless --check names them";
    case Skip::stored: return "as a dump cannot be called again";
  }
  return "";
}

void add_skipped(Lines& lines, const std::string& candidate, const Trials& trials) {
  std::map<Skip, Counts> skipped;
  Counts further;
  for (const TrialRecord* trial : trials) {
    for (const auto& [check, why] : trial->skipped) ++skipped[why][check];
    std::set<std::string> checks;
    for (const Divergence& found : trial->further) checks.insert(found.check);
    for (const std::string& check : checks) ++further[check];
  }
  if (!further.empty())
    lines.push_back(fmt::format("{}, further findings behind those shown: {}", candidate, tally(further)));
  for (const auto& [why, checks] : skipped)
    lines.push_back(fmt::format("{}, checks skipped {}: {}", candidate, explanation(why), tally(checks)));
}

/// True if the finding shows that one call can have two results.
bool shows_variation(const Divergence& found) {
  const PatternId pattern = found.pattern.id;
  const bool needs_state = std::ranges::count(found.triggers, Pattern{PatternId::only_after_other_calls}) > 0;
  return pattern == PatternId::intermittent || pattern == PatternId::unsteady || needs_state ||
         (found.check == "repeatability" && found.kind == FindingKind::different_bits);
}

/// The level that the checks reached and that no finding contradicts; empty if nothing can be claimed.
std::string reproducibility(const Trials& trials) {
  std::set<std::string> checked;
  std::set<std::string> failed;
  std::set<std::string> calls;
  std::set<std::string> refused_calls;
  bool changes_with_batch = false;
  bool depends_on_state = false;
  for (const TrialRecord* trial : trials) {
    if (trial->assumes.contains(Assumption::unordered_sums)) return "";
    checked.insert(trial->checks.begin(), trial->checks.end());
    calls.insert(trial->calls.begin(), trial->calls.end());
    for (const auto& refusal : trial->refusals) refused_calls.insert(refusal.first);
    changes_with_batch |= trial->batch_changed_bits;
    for (const Divergence* found : trial->findings()) {
      if (shows_variation(*found)) return "neither run to run nor batch-invariant";
      failed.insert(found->check);
      const Pattern on_batch{PatternId::depends_on_batch};
      changes_with_batch |=
          found->pattern == on_batch || std::ranges::count(found->triggers, on_batch) > 0 || found->check == "batch";
      depends_on_state |= found->kind == FindingKind::crash || found->kind == FindingKind::timeout;
    }
  }
  for (const char* check : {"repeatability", "memory", "concurrency"}) depends_on_state |= failed.contains(check);
  if (!checked.contains("repeatability") || depends_on_state) return "";
  if (changes_with_batch) return "run to run (the bits change with the batch or its padding)";
  // Only these two calls change the size of the batch.
  const bool tried_other_size = calls.contains("alone") || calls.contains("doubled");
  const bool refused_other_size = refused_calls.contains("alone") || refused_calls.contains("doubled");
  if (!tried_other_size || refused_other_size || failed.contains("batch") || failed.contains("padding"))
    return "run to run";
  return "run to run, and batch-invariant";
}

}  // namespace

std::vector<std::string> remarks(const RunRecord& run, bool verbose) {
  std::map<std::string, Trials> by_candidate;
  for (const TrialRecord& trial : run.trials) by_candidate[trial.origin.candidate].push_back(&trial);

  Lines lines = run.notices;
  for (const auto& [candidate, trials] : by_candidate) {
    add_refusals(lines, candidate, trials, verbose);
    add_unjudged(lines, candidate, trials);
    add_skipped(lines, candidate, trials);
    Counts routes;
    for (const TrialRecord* trial : trials) {
      if (!trial->route.empty()) ++routes[trial->route];
    }
    if (!routes.empty()) lines.push_back(candidate + ", route: " + tally(routes));
    const std::string level = reproducibility(trials);
    if (!level.empty()) lines.push_back(fmt::format("{}, same bits: {}", candidate, level));
  }
  return lines;
}

std::vector<std::string> objections(const RunRecord& run) {
  Lines lines;
  if (run.complete) {
    for (const std::string& shortfall : run.shortfalls()) lines.push_back("NOT PROVEN: " + shortfall);
  }
  for (const std::string& error : run.errors) lines.push_back("FAILED: " + error);
  return lines;
}

}  // namespace losscheck
