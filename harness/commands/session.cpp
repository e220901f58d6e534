#include "harness/commands/session.h"

#include <fmt/format.h>

#include "cases/errors.h"
#include "harness/running/environment.h"
#include "reports/baseline.h"
#include "reports/known.h"
#include "reports/shards.h"
#include "reports/summary.h"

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
  for (const Job& job : jobs) {
    name_width = std::max(name_width, job.name.size());
    for (const std::string& spec : job.candidates) {
      if (record_.versions.size() > 1 && spec != job.name) candidate_width = std::max(candidate_width, spec.size());
    }
  }
  constexpr std::size_t most_problems_in_table = 100;
  is_whole_ = arguments_.verbose || (!arguments_.selection.is_suite() && jobs.size() <= most_problems_in_table);
  run(Table(name_width, candidate_width, is_whole_ ? Table::Rows::all : Table::Rows::none),
      [&](Table& table) { runner_->run(jobs, table); });
}

void Session::judge_stream(const std::function<std::optional<Job>()>& next,
                           const std::function<double(double)>& progress) {
  constexpr std::size_t name_width = 28;
  std::size_t candidate_width = 0;
  for (const auto& entry : record_.versions) {
    if (record_.versions.size() > 1) candidate_width = std::max(candidate_width, entry.first.size());
  }
  is_whole_ = arguments_.verbose;
  run(Table(name_width, candidate_width, is_whole_ ? Table::Rows::failures : Table::Rows::none),
      [&](Table& table) { runner_->run(next, table, progress); });
}

void Session::run(Table table, const std::function<void(Table&)>& work) {
  if (record_.emulated)
    print_emulator_notice();
  else if (record_.environment.contains("gpu"))
    fmt::print("Running on {}: {}\n", placement().device, record_.environment.at("gpu"));
  try {
    work(table);
    table.close();
  } catch (const std::exception&) {
    // What was found before the failure is still shown and, if it can be, saved.
    table.close();
    if (!record_.trials.empty()) fmt::print("{}", summary_text(record_, is_whole_, arguments_.verbose));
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
  fmt::print("{}", summary_text(record_, is_whole_, arguments_.verbose));
  return record_.exit_status();
}

void Session::save() const {
  write_results(arguments_, record_);
  if (arguments_.shard.empty()) return;
  require_writable(arguments_.run.out);
  replace_file(arguments_.run.out / shard_file_name(record_.shard, record_.shards), to_json(record_));
}

}  // namespace losscheck
