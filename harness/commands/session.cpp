#include "harness/commands/session.h"

#include <fmt/format.h>

#include "cases/errors.h"
#include "harness/running/environment.h"
#include "reports/baseline.h"
#include "reports/known.h"
#include "reports/shards.h"

namespace losscheck {

Session::Session(const Arguments& arguments) : arguments_(arguments) {
  if (!arguments.shard.empty()) std::tie(record_.shard, record_.shards) = parse_shard(arguments.shard);
  record_.build = host_environment().at("build");
  record_.environment = host_environment();
  require_report_folder(arguments.run.out);
  save();
  if (!arguments.run.known.empty()) record_.known = read_known_failures(arguments.run.known);
  if (!arguments.baseline.empty()) record_.pins = read_baseline(arguments.baseline);
  arguments_.run.placement = resolve_device(arguments.run.placement);
  runner_.emplace(arguments_.run, record_);
}

void Session::add_candidate(const std::string& text) {
  const CandidateSpec spec = parse_candidate(text);
  runner_->add_candidate(text, make_candidate(spec, placement()), starter_of(spec, placement()));
}

void Session::add_dump(const std::string& name, std::unique_ptr<Candidate> stored) {
  runner_->add_candidate(name, std::move(stored), nullptr);
}

void Session::judge(const std::vector<Job>& jobs) {
  std::size_t name_width = 0;
  std::size_t candidate_width = 0;
  double work = 0;
  for (const Job& job : jobs) {
    name_width = std::max(name_width, job.name.size());
    work += Runner::work_of(job);
    for (const std::string& spec : job.candidates) {
      if (record_.versions.size() > 1 && spec != job.name) candidate_width = std::max(candidate_width, spec.size());
    }
  }
  auto job = jobs.begin();
  const auto next = [&] { return job == jobs.end() ? std::nullopt : std::optional(*job++); };
  run(next, Table(name_width, candidate_width, false), [&](double done) { return done / work; });
}

void Session::judge_stream(const std::function<std::optional<Job>()>& next,
                           const std::function<double(double)>& progress) {
  constexpr std::size_t name_width = 28;
  std::size_t candidate_width = 0;
  for (const auto& entry : record_.versions) {
    if (record_.versions.size() > 1) candidate_width = std::max(candidate_width, entry.first.size());
  }
  run(next, Table(name_width, candidate_width, true), progress);
}

void Session::run(const std::function<std::optional<Job>()>& next, Table table,
                  const std::function<double(double)>& progress) {
  if (record_.emulated)
    print_emulator_notice();
  else if (record_.environment.contains("gpu"))
    fmt::print("Running on {}: {}\n", placement().device, record_.environment.at("gpu"));
  try {
    runner_->run(next, table, progress);
    table.flush();
  } catch (const std::exception&) {
    // What was found before the failure is still shown and, if it can be, saved.
    table.flush();
    if (!record_.trials.empty()) print_summary(record_);
    save();
    throw;
  }
}

int Session::finish() {
  // A shard sees only some problems, so only the merge can tell that a known failure or a pass has gone.
  const bool stopped_early = arguments_.run.fail_fast && record_.count(Verdict::diverged) > 0;
  if (record_.shards == 1 && !stopped_early) {
    flag_stale_entries(record_);
    flag_lost_coverage(record_);
  }
  record_.complete = true;
  save();
  print_summary(record_);
  return record_.exit_status();
}

void Session::save() const {
  write_results(arguments_, record_);
  if (arguments_.shard.empty()) return;
  require_writable(arguments_.run.out);
  replace_file(arguments_.run.out / shard_file_name(record_.shard, record_.shards), to_json(record_));
}

}  // namespace losscheck
