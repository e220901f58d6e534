// The commands that judge a series of problems, and those that work on their results.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>

#include "cases/errors.h"
#include "cases/generate/random.h"
#include "harness/commands/session.h"
#include "reports/baseline.h"
#include "reports/known.h"
#include "reports/shards.h"
#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

/// Tells the shards of one run from those of any other.
std::string configuration_of(const Arguments& arguments, const Placement& placement, const std::vector<Job>& jobs) {
  std::string text = placement.device.starts_with("cuda") ? "cuda" : "cpu";
  for (const std::filesystem::path& file : arguments.selection.catalogues) text += fingerprint(file);
  for (const std::string& file : {arguments.run.known, arguments.baseline}) {
    if (!file.empty()) text += fingerprint(std::filesystem::path(file));
  }
  for (const Job& job : jobs) {
    text += fmt::format("\n{} {} {} {} {} {} {} {} {}", job.name, job.seed, job.runs, to_string(job.promises),
                        facts(job.dtype).name, job.input_hash, job.candidates, job.checks.only,
                        job.tolerance ? to_string(*job.tolerance) : "");
    text += fmt::format(" {} {}", job.checks.without, job.contract.flags());
  }
  return fingerprint_text(text + fmt::format("{}", arguments.selection.settings));
}

}  // namespace

int run_command(const Arguments& arguments) {
  Session session(arguments);
  RunRecord& record = session.record();
  std::vector<Job> jobs = plan_jobs(arguments.selection);
  record.configuration = configuration_of(arguments, session.placement(), jobs);
  choose_fresh_processes(jobs);
  std::set<std::string> candidates;
  for (const Job& job : jobs) candidates.insert(job.candidates.begin(), job.candidates.end());
  for (const std::string& spec : candidates) session.add_candidate(spec);

  if (record.shards > 1) jobs = take_shard(jobs, record.shard, record.shards);
  // Each change of candidate on an exclusive device starts a process.
  if (session.placement().exclusive) jobs = one_candidate_at_a_time(jobs);
  session.judge(jobs);
  return session.finish();
}

int fuzz_command(const Arguments& arguments) {
  const Selection& selection = arguments.selection;
  std::vector<Dtype> dtypes{Dtype::float32, Dtype::float32, Dtype::float32, Dtype::float64,
                            Dtype::float64, Dtype::float16, Dtype::bfloat16};
  if (!selection.dtypes.empty()) dtypes.clear();
  for (const std::string& name : selection.dtypes) dtypes.push_back(parse_real_dtype(name));

  Session session(arguments);
  constexpr double default_seconds = 60;
  double seconds = arguments.count ? HUGE_VAL : default_seconds;
  if (arguments.seconds > 0) seconds = arguments.seconds;
  const auto start = std::chrono::steady_clock::now();
  int made = 0;
  std::uint64_t next_seed = selection.seed.value_or(0);
  const auto share = [&](double /*work*/) {
    const double elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return std::max(elapsed / seconds, arguments.count ? static_cast<double>(made) / *arguments.count : 0);
  };
  const auto next = [&]() -> std::optional<Job> {
    if (made > 0 && share(0) >= 1) return std::nullopt;
    while (!selection.takes(random_recipe(next_seed).op)) ++next_seed;
    const std::uint64_t seed = next_seed++;
    ++made;
    const auto recipe = std::make_shared<const Recipe>(random_recipe(seed));
    Job job = recipe_job(selection, fmt::format("fuzz/{}/{}", spec(recipe->op).name, seed), recipe, seed,
                         Random(seed).pick(dtypes));
    job.checks.effort = Effort::all;
    job.selector = {"fuzz", "--count", "1", "--seed", std::to_string(seed)};
    return job;
  };
  if (selection.candidates.empty()) session.add_candidate("kernels");
  for (const std::string& spec : selection.candidates) session.add_candidate(spec);
  session.judge_stream(next, share);
  return session.finish();
}

int merge_command(const Arguments& arguments) {
  write_results(arguments, {});
  RunRecord run = merge_shards({arguments.paths.begin(), arguments.paths.end()});
  flag_stale_entries(run);
  flag_lost_coverage(run);
  if (!arguments.baseline.empty()) {
    run.pins = read_baseline(arguments.baseline);
    flag_lost_coverage(run);
  }
  write_results(arguments, run);
  fmt::print("{}", summary_text(run, arguments.verbose, arguments.verbose));
  return run.exit_status();
}

int known_command(const Arguments& arguments) {
  if (arguments.reason.find_first_not_of(" \t") == std::string::npos)
    refuse("--reason is empty; say why these failures are accepted");
  const RunRecord run = read_run(arguments.paths[0]);
  if (!run.complete) refuse(arguments.paths[0], ": this run did not finish");
  // The file that is there may have been edited since the run, and then it is the one that counts.
  const bool renews = std::filesystem::exists(arguments.output);
  const std::vector<KnownFailure> earlier = renews ? read_known_failures(arguments.output) : run.known;
  const std::vector<KnownFailure> entries = renew_known_failures(earlier, run, arguments.reason);
  replace_file(arguments.output, to_toml(entries));
  fmt::print("{} accepts the failures of {}, and has entries for {} in all\n", arguments.output,
             counted(run.count(Verdict::diverged) + run.count(Verdict::known), "problem"),
             counted(std::ssize(entries), "cause"));
  return 0;
}

}  // namespace losscheck
