// The first thing that a summary says.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

/// The other checks put an ordinary problem in an unusual way.
bool shows_a_wrong_ordinary_answer(const Divergence* found) {
  const bool is_plain_check = found->check == "accuracy" || found->check == "invariants" || found->check == "batch" ||
                              found->check == "repeatability" || found->check == "memory";
  return is_plain_check && found->kind != FindingKind::different_bits;
}

struct Standing {
  Index judged = 0;
  Index wrong = 0;
  Index unproven = 0;
  std::set<std::string> dtypes;
  std::set<std::string> wrong_dtypes;

  void add(const TrialRecord& trial) {
    ++judged;
    dtypes.insert(trial.origin.dtype);
    if (std::ranges::any_of(trial.findings(), shows_a_wrong_ordinary_answer)) {
      ++wrong;
      wrong_dtypes.insert(trial.origin.dtype);
    } else if (trial.verdict == Verdict::inconclusive || trial.cut_short || !trial.absent.empty() ||
               std::ranges::count(trial.checks, "accuracy") == 0) {
      ++unproven;
    }
  }

  [[nodiscard]] std::string text() const {
    if (wrong == 0) return unproven == 0 ? "right" : "not proven";
    const std::string where = wrong_dtypes == dtypes ? "" : fmt::format(" in {}", fmt::join(wrong_dtypes, " and "));
    return fmt::format("WRONG{} ({} of {})", where, wrong, counted(judged, "problem"));
  }
};

std::string ordinary_line(const RunRecord& run, const std::string& candidate) {
  std::map<std::string, Standing> standings;
  for (const TrialRecord& trial : run.trials) {
    const bool is_judged = trial.verdict != Verdict::unsupported && !trial.stored;
    if (trial.origin.candidate == candidate && trial.ordinary && is_judged) standings[trial.op].add(trial);
  }
  std::vector<std::string> parts;
  parts.reserve(standings.size());
  for (const auto& [op, standing] : standings) parts.push_back(op + " " + standing.text());
  return parts.empty() ? "" : fmt::format("{} on ordinary inputs: {}", candidate, fmt::join(parts, ", "));
}

/// A library may have another contract for each op.
std::string contract_line(const RunRecord& run, const std::string& candidate) {
  std::map<std::string, std::set<std::string>> ops_by_contract;
  for (const TrialRecord& trial : run.trials) {
    if (trial.origin.candidate != candidate || trial.verdict == Verdict::unsupported) continue;
    const Contract contract{.forms = trial.takes, .assumptions = trial.assumes};
    ops_by_contract[shell_command(contract.flags())].insert(trial.op);
  }
  std::vector<std::string> parts;
  for (const auto& [flags, ops] : ops_by_contract) {
    if (flags.empty()) continue;
    parts.push_back(ops_by_contract.size() == 1 ? flags : fmt::format("for {} {}", fmt::join(ops, " and "), flags));
  }
  return parts.empty() ? "" : fmt::format("{}, contract: {}", candidate, fmt::join(parts, "; "));
}

}  // namespace

std::vector<std::string> opening_lines(const RunRecord& run) {
  std::vector<std::string> lines;
  for (const auto line_about : {ordinary_line, contract_line}) {
    for (const std::string& candidate : run.candidates()) lines.push_back(line_about(run, candidate));
  }
  std::erase(lines, "");
  return lines;
}

}  // namespace losscheck
