// The commands that judge a series of problems, and those that work on their results.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>

#include "cases/errors.h"
#include "cases/random.h"
#include "harness/commands/commands.h"
#include "harness/running/environment.h"
#include "reports/known.h"
#include "reports/text.h"

namespace losscheck {
namespace {

void parse_shard(const std::string& text, RunRecord& record) {
  constexpr int most_shards = 100000;
  int length = 0;
  const bool parsed =
      std::sscanf(text.c_str(), "%6d/%6d%n", &record.shard, &record.shards, &length) == 2 && length == std::ssize(text);
  if (!parsed || record.shard < 1 || record.shard > record.shards || record.shards > most_shards) {
    refuse("--shard is '", text, "'; expected I/N, with I from 1 to N, and N at most ", most_shards);
  }
}

/// Tells the shards of one run from those of any other.
std::string configuration_of(const Arguments& arguments, const std::vector<Job>& jobs) {
  std::string text = fmt::format("{} {}", arguments.run.runs, arguments.run.placement.device.starts_with("cuda"));
  for (const std::filesystem::path& file : arguments.selection.catalogues) text += fingerprint(file);
  if (!arguments.known.empty()) text += fingerprint(std::filesystem::path(arguments.known));
  for (const Job& job : jobs) {
    text += fmt::format("\n{} {} {} {} {} {} {}", job.name, job.seed, facts(job.dtype).name, job.input_hash,
                        job.candidates, job.checks, job.tolerance ? to_string(*job.tolerance) : "");
  }
  return fingerprint_text(text + fmt::format("{}", arguments.selection.settings));
}

/// A run from its first line to its exit status. Until it ends, its result files say that it is unfinished, so that
/// one that is killed never leaves an earlier pass behind.
class Session {
 public:
  explicit Session(Arguments given) : arguments(std::move(given)) {
    if (!arguments.shard.empty()) parse_shard(arguments.shard, record);
    record.build = host_environment().at("build");
    record.environment = host_environment();
    for (const std::string& output : {arguments.json, arguments.junit, arguments.markdown}) {
      require_distinct(output, arguments.selection.inputs);
      require_distinct(output, {arguments.known});
    }
    require_report_folder(arguments.run.out);
    save();
    if (!arguments.known.empty()) record.known = read_known_failures(arguments.known);
    arguments.run = placed(arguments);
  }

  int run(const std::set<std::string>& candidates, const std::function<std::optional<Job>()>& next,
          std::size_t name_width, bool only_failures, const std::function<double(double)>& progress) {
    Runner runner(arguments.run, record);
    std::size_t candidate_width = 0;
    for (const std::string& spec : candidates) {
      runner.add_candidate(spec);
      candidate_width = std::max(candidate_width, candidates.size() > 1 ? spec.size() : 0);
    }
    if (record.emulated)
      print_emulator_notice();
    else if (record.environment.contains("gpu"))
      fmt::print("Running on {}: {}\n", arguments.run.placement.device, record.environment.at("gpu"));

    Table table(name_width, candidate_width, only_failures);
    runner.run(next, table, progress);
    // A shard sees only some seeds of a case, so only the merge can tell that a known failure has gone.
    const bool stopped_early = arguments.run.fail_fast && record.count(Verdict::diverged) > 0;
    if (record.shards == 1 && !stopped_early) flag_stale_entries(record);
    record.complete = true;
    save();
    table.finish(record);
    return record.exit_status();
  }

  Arguments arguments;
  RunRecord record;

 private:
  void save() const {
    write_results(arguments, record);
    if (arguments.shard.empty()) return;
    require_writable(arguments.run.out);
    replace_file(arguments.run.out / shard_file_name(record.shard, record.shards), to_json(record));
  }
};

}  // namespace

int run_command(const Arguments& arguments) {
  Session session(arguments);
  std::vector<Job> jobs = plan_jobs(arguments.selection);
  session.record.configuration = configuration_of(session.arguments, jobs);
  choose_fresh_processes(jobs);
  std::set<std::string> candidates;
  for (const Job& job : jobs) candidates.insert(job.candidates.begin(), job.candidates.end());
  jobs = take_shard(jobs, session.record.shard, session.record.shards);

  std::size_t name_width = 0;
  double work = 0;
  for (const Job& job : jobs) {
    name_width = std::max(name_width, job.name.size());
    work += Runner::work_of(job);
  }
  auto job = jobs.begin();
  const auto next = [&] { return job == jobs.end() ? std::nullopt : std::optional(std::move(*job++)); };
  return session.run(candidates, next, name_width, false, [&](double done) { return done / work; });
}

int fuzz_command(const Arguments& arguments) {
  const Selection& selection = arguments.selection;
  for (const std::string& check : selection.checks) std::ignore = find_check(check);
  std::vector<Dtype> dtypes{Dtype::float32, Dtype::float32, Dtype::float32, Dtype::float64,
                            Dtype::float64, Dtype::float16, Dtype::bfloat16};
  if (!selection.dtypes.empty()) dtypes.clear();
  for (const std::string& name : selection.dtypes) dtypes.push_back(parse_real_dtype(name));

  Session session(arguments);
  const double seconds = arguments.seconds > 0 ? arguments.seconds : arguments.count ? HUGE_VAL : 60;
  const auto start = std::chrono::steady_clock::now();
  int made = 0;
  const auto share = [&](double /*work*/) {
    const double elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return std::max(elapsed / seconds, arguments.count ? static_cast<double>(made) / *arguments.count : 0);
  };
  const auto next = [&]() -> std::optional<Job> {
    if (made > 0 && share(0) >= 1) return std::nullopt;
    const std::uint64_t seed = selection.seed.value_or(0) + made++;
    const Recipe recipe = random_recipe(seed);
    Job job = recipe_job(selection, fmt::format("fuzz/{}/{}", spec(recipe.op).name, seed), recipe, seed,
                         Random(seed).pick(dtypes));
    job.selector = {"fuzz", "--count", "1", "--seed", std::to_string(seed)};
    return job;
  };
  const std::set<std::string> candidates(selection.candidates.begin(), selection.candidates.end());
  return session.run(candidates.empty() ? std::set<std::string>{"kernels"} : candidates, next, 28, true, share);
}

int merge_command(const Arguments& arguments) {
  write_results(arguments, {});
  RunRecord run = merge_shards({arguments.paths.begin(), arguments.paths.end()});
  flag_stale_entries(run);
  write_results(arguments, run);
  print_summary(run);
  return run.exit_status();
}

int known_command(const Arguments& arguments) {
  if (arguments.reason.find_first_not_of(" \t") == std::string::npos)
    refuse("--reason is empty; say why these failures are accepted");
  require_distinct(arguments.output, arguments.paths);
  const RunRecord run = read_run(arguments.paths[0]);
  if (!run.complete) refuse(arguments.paths[0], ": this run did not finish");
  if (std::filesystem::exists(arguments.output) && run.known.size() != read_known_failures(arguments.output).size()) {
    refuse(
        arguments.output,
        " holds entries that this run was not given, and they would be lost; rerun with --known, or name a new file");
  }
  replace_file(arguments.output, to_known_failures(run, arguments.reason));
  fmt::print("{} accepts the failures of {}\n", arguments.output,
             counted(run.count(Verdict::diverged) + run.count(Verdict::known), "problem"));
  return 0;
}

}  // namespace losscheck
