#pragma once

#include <cmath>
#include <filesystem>
#include <optional>

#include "reports/finding.h"

/// What is kept of a run once its arrays are gone. Every summary is made from this.
namespace losscheck {

/// From best to worst.
enum class Verdict { unsupported, pass, not_run, inconclusive, known, diverged };
[[nodiscard]] const char* to_string(Verdict verdict);
template <>
struct Ids<Verdict> {
  static constexpr const char* noun = "verdict";
  static constexpr std::array ids{"unsupported", "pass", "not_run", "inconclusive", "known", "diverged"};
};

/// Why a check that applies to a problem was left out, whole or in part.
enum class Skip { not_asked, only_when_named, too_large, unsupported, no_answer, stored, answer_only };
template <>
struct Ids<Skip> {
  static constexpr const char* noun = "reason for skipping";
  static constexpr std::array ids{"not_asked", "only_when_named", "too_large",  "unsupported",
                                  "no_answer", "stored",          "answer_only"};
};

/// A finding without its arrays.
struct Divergence {
  std::string check;
  std::string call;
  FindingKind kind = FindingKind::wrong_value;
  Pattern pattern{};
  std::vector<Pattern> triggers{};
  std::optional<Symptoms> symptoms{};  ///< Results of format version 1 have none.
  Assumptions excuse{};
  double max_abs_error = 0;
  std::string stage{};
  std::string details{};  ///< Several lines, for a person.
  std::string report{};
  std::string reproduce{};
  std::string known_reason{};  ///< Empty unless a known-failure entry covers it.

  [[nodiscard]] bool is_known() const { return !known_reason.empty(); }
};

/// One problem, in one dtype, through one candidate.
struct TrialRecord {
  Origin origin;
  std::string op;
  bool has_elements = true;
  bool ordinary = false;  ///< The problem has no edge, no option and no extreme value or size.
  bool stored = false;    ///< The candidate is a dump.
  Forms takes;            ///< These two are its contract.
  Assumptions assumes;

  Verdict verdict = Verdict::pass;
  bool cut_short = false;            ///< Some checks could not be run, whatever the others found.
  std::string note;                  ///< Why it is unsupported, inconclusive or cut short.
  std::vector<std::string> remarks;  ///< What else a person should know. None of it bears on the verdict.
  std::string route;                 ///< The backend that the candidate says it took.
  std::set<std::string> absent;      ///< The outputs that are due, and that some call did not return.

  std::set<std::string> promises;  ///< Those that --promise made.
  std::vector<std::string> checks;
  std::map<std::string, Skip> skipped;
  std::set<std::string> calls;                  ///< Those that the candidate took, by id.
  std::map<std::string, std::string> refusals;  ///< Those that it refused in so many words, with its reason.

  std::vector<Divergence> divergences;
  /// Findings that stand behind one of `divergences`, and are often the same fault again. They have no report.
  std::vector<Divergence> further;

  std::optional<double> loss;  ///< The candidate's, for the first sequence.
  double max_abs_error = 0;
  double max_rel_error = 0;
  double over_budget = 0;
  bool batch_changed_bits = false;
  double cost = 0;
  double seconds = 0;

  /// Both `divergences` and `further`.
  [[nodiscard]] std::vector<const Divergence*> findings() const;
};

/// Problems on which a failure is accepted. The case and the dtype may be shell patterns; an empty one matches all.
struct KnownScope {
  std::string case_name;
  std::string dtype{};
  std::string check{};
  /// The seed on which it was seen. Any seed is accepted, but only this one can show that the failure has gone.
  std::optional<std::uint64_t> seed{};
  double max_abs_error = HUGE_VAL;  ///< With symptoms, this limits the finite error only.

  bool operator==(const KnownScope&) const = default;
};

/// A fault that a team has accepted for now. An empty field matches anything.
struct KnownFailure {
  std::string reason;
  std::string candidate{};
  FindingKind kind = FindingKind::wrong_value;
  std::string cause{};  ///< The ids of its heading. They keep entries apart, and match nothing.
  std::vector<Pattern> patterns{};
  std::set<std::string> calls{};
  std::optional<Symptoms> symptoms{};
  std::vector<KnownScope> scopes{};

  bool operator==(const KnownFailure&) const = default;
};

/// A problem that passed in a baseline, and so must pass now.
struct Pin {
  std::string candidate;
  std::string case_name;
  std::string dtype;
  std::uint64_t seed = 0;
  std::vector<std::string> checks{};
  std::set<std::string> calls{};
  std::string budget{};
  std::set<std::string> promises{};
  Assumptions assumes{};
};

struct RunRecord {
  bool complete = false;
  std::string build;
  std::string configuration;                    ///< A hash of all that was asked for, but the shard.
  std::map<std::string, std::string> versions;  ///< For each candidate, a hash of its code.
  int shard = 1;
  int shards = 1;
  bool emulated = false;
  Environment environment;
  std::vector<KnownFailure> known;
  std::vector<Pin> pins;  ///< Those that are still to be looked at, as a shard leaves them for the merge.
  std::vector<std::string> notices;
  std::vector<std::string> hints;   ///< What to change in the command, where that would make the divergences go away.
  std::vector<std::string> errors;  ///< What fails the run beside its divergences.
  std::vector<TrialRecord> trials;

  [[nodiscard]] Index count(Verdict verdict) const;
  [[nodiscard]] std::set<std::string> candidates() const;
  /// Why the run proves too little for a pass, even if nothing diverged. Each candidate must earn its own.
  [[nodiscard]] std::vector<std::string> shortfalls() const;
  /// 1 on a divergence or an error; else 125 if it is unfinished or has a shortfall; else 0.
  [[nodiscard]] int exit_status() const;
};

[[nodiscard]] std::string to_json(const RunRecord& run);
/// Reads any format version up to this program's.
[[nodiscard]] RunRecord read_run(const std::filesystem::path& json_file);
[[nodiscard]] std::string to_junit(const RunRecord& run);
[[nodiscard]] std::string to_markdown(const RunRecord& run);

}  // namespace losscheck
