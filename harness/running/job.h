#pragma once

#include <functional>
#include <optional>

#include "cases/catalogue.h"
#include "harness/judging/budget.h"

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
  std::string input_hash;

  std::vector<std::string> candidates;
  std::vector<std::string> checks;     ///< Empty for the default ones.
  std::optional<Tolerance> tolerance;  ///< By default strict for our own code, and standard for others.
  bool fresh_process = false;

  [[nodiscard]] double cost() const { return problem_cost(op, sizes); }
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
  std::vector<std::string> checks;
  std::optional<Tolerance> tolerance;
};

[[nodiscard]] std::vector<Job> plan_jobs(const Selection& selection);
[[nodiscard]] Job recipe_job(const Selection& selection, const std::string& name, const Recipe& recipe,
                             std::uint64_t seed, Dtype dtype);
/// The jobs for one problem file. A report gives the check, dtype, budget and candidate that `selection` leaves open.
[[nodiscard]] std::vector<Job> file_jobs(const Selection& selection, const std::string& path);

/// One of `shards` parts of about equal cost, counted from 1. Every machine splits the same list in the same way.
[[nodiscard]] std::vector<Job> take_shard(const std::vector<Job>& jobs, int shard, int shards);
/// Picks, for each op, the one job that is also run in a fresh process.
void choose_fresh_processes(std::vector<Job>& jobs);

}  // namespace losscheck
