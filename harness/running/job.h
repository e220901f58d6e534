#pragma once

#include <functional>
#include <optional>

#include "cases/files/problem_file.h"
#include "cases/generate/catalogue.h"
#include "harness/candidates/call_log.h"
#include "harness/running/judge.h"

namespace losscheck {

/// One problem in one dtype, not yet made, with who is to be judged on it and how.
struct Job {
  std::string name;
  std::uint64_t seed = 0;
  Dtype dtype = Dtype::float32;
  Op op = Op::ctc;
  Sizes sizes;
  bool has_options = false;
  std::function<Problem()> make;
  std::vector<std::string> selector;  ///< The arguments of `verify` that select it.
  std::vector<std::filesystem::path> catalogues;
  std::string input_hash;
  bool own_data = false;             ///< The problem is a user's, not one that was generated.
  std::vector<std::string> notices;  ///< How its file was read.

  std::vector<std::string> candidates;
  CheckChoice checks;
  Contract contract;                   ///< What the command line adds to the candidates' own.
  Promises promises;                   ///< Made for each of the candidates.
  std::optional<Tolerance> tolerance;  ///< By default it follows from the promises.
  int runs = 1;
  std::vector<PastCall> earlier_calls;
  bool fresh_process = false;
  std::string cannot_pass;  ///< Why it is inconclusive at best; empty if it can pass.

  [[nodiscard]] double cost() const { return problem_cost(op, sizes); }
  [[nodiscard]] bool has_elements() const;
  /// The host memory that judging it takes, roughly.
  [[nodiscard]] double bytes(bool emulated) const;
};

/// What the command line asks to be run.
struct Selection {
  std::vector<std::string> cases;
  std::vector<std::string> inputs;
  std::vector<std::filesystem::path> catalogues;
  std::string suite;
  std::vector<std::string> settings;
  std::vector<std::string> dtypes;
  std::optional<std::uint64_t> seed;
  std::optional<int> seeds;
  std::vector<std::string> candidates;
  CheckChoice checks;
  std::vector<Op> ops;  ///< Empty for all.
  Contract contract;
  std::optional<Tolerance> tolerance;
  std::optional<int> runs;
  Promises promises;

  [[nodiscard]] bool takes(Op op) const { return ops.empty() || std::ranges::count(ops, op) > 0; }
  /// True if the problems are a whole suite, and not chosen by name.
  [[nodiscard]] bool is_suite() const { return !suite.empty() || (cases.empty() && inputs.empty()); }
};

[[nodiscard]] std::vector<Job> plan_jobs(const Selection& selection);
[[nodiscard]] Job recipe_job(const Selection& selection, const std::string& name,
                             const std::shared_ptr<const Recipe>& recipe, std::uint64_t seed, Dtype dtype);
/// The job for a problem that came from the file `path`.
[[nodiscard]] Job file_job(const Selection& selection, const std::string& path, const Dump& dump, Dtype dtype);
/// The jobs for one problem file. A report gives the check, dtype, budget, runs and candidate that `selection` leaves
/// open.
[[nodiscard]] std::vector<Job> file_jobs(const Selection& selection, const std::string& path);

/// One of `shards` parts of about equal cost, counted from 1. Every machine splits the same list in the same way.
[[nodiscard]] std::vector<Job> take_shard(const std::vector<Job>& jobs, int shard, int shards);
/// The same work with one candidate to a job, and each candidate's jobs together.
[[nodiscard]] std::vector<Job> one_candidate_at_a_time(const std::vector<Job>& jobs);
/// Picks, for each op, the one job that is also run in a fresh process.
void choose_fresh_processes(std::vector<Job>& jobs);

}  // namespace losscheck
