#pragma once

#include <filesystem>
#include <optional>

#include "reports/finding.h"

/// What is kept of a run once its arrays are gone. Every summary is made from this.
namespace losscheck {

/// From best to worst.
enum class Verdict { unsupported, pass, not_run, inconclusive, known, diverged };
[[nodiscard]] const char* to_string(Verdict verdict);

struct Divergence {
  std::string check;
  std::string kind;
  std::string pattern;
  std::string stage;
  std::string details;  ///< Several lines, for a person.
  std::string report;
  std::string reproduce;
  double max_abs_error = 0;
  std::string known_reason;  ///< Empty unless a known-failure entry covers it.
};

/// One problem, in one dtype, through one candidate.
struct TrialRecord {
  Origin origin;
  Verdict verdict = Verdict::pass;
  std::string note;   ///< Why it was not run or not conclusive.
  std::string route;  ///< The backend that the candidate says it took.
  std::vector<std::string> checks;
  std::vector<Divergence> divergences;
  std::optional<double> loss;  ///< The candidate's, for the first sequence.
  double max_abs_error = 0;
  double max_rel_error = 0;
  double over_budget = 0;
  bool batch_changed_bits = false;
  double cost = 0;
  double seconds = 0;
};

/// A divergence that a team has accepted for now. An empty field matches anything.
struct KnownFailure {
  std::string reason;
  std::string candidate;
  std::string case_name;
  std::string dtype;
  std::string check;
  std::string kind;
  std::string pattern;
  double max_abs_error = 0;  ///< A larger error is another failure.
};

struct RunRecord {
  bool complete = false;
  std::string build;
  std::string configuration;  ///< A hash of all that was asked for, but the shard.
  int shard = 1;
  int shards = 1;
  bool emulated = false;
  Environment environment;
  std::vector<KnownFailure> known;
  std::vector<std::string> notices;
  std::vector<std::string> errors;  ///< What fails the run beside its divergences.
  std::vector<TrialRecord> trials;

  [[nodiscard]] Index count(Verdict verdict) const;
  /// 0 if something passed and nothing diverged, 1 on a divergence, 125 if nothing was judged.
  [[nodiscard]] int exit_status() const;
};

[[nodiscard]] std::string to_json(const RunRecord& run);
[[nodiscard]] RunRecord read_run(const std::filesystem::path& json_file);
[[nodiscard]] std::string to_junit(const RunRecord& run);
[[nodiscard]] std::string to_markdown(const RunRecord& run);

/// The file in which a shard leaves its results.
[[nodiscard]] std::string shard_file_name(int shard, int shards);
/// Joins the shards found in `folders`. Refuses if one is missing, doubled, unfinished, or from another run.
[[nodiscard]] RunRecord merge_shards(const std::vector<std::filesystem::path>& folders);

}  // namespace losscheck
