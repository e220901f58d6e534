#include "harness/running/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cases/errors.h"
#include "cases/transform.h"
#include "harness/candidates/spec.h"
#include "harness/checks/checks.h"
#include "reports/report.h"

namespace losscheck {
namespace {

constexpr int default_seeds = 2;

std::vector<Dtype> dtypes_for(const Selection& selection, const std::vector<Dtype>& own) {
  std::vector<Dtype> dtypes;
  for (const std::string& name : selection.dtypes) {
    if (std::ranges::count(dtypes, parse_real_dtype(name)) == 0) dtypes.push_back(parse_real_dtype(name));
  }
  if (!dtypes.empty()) return dtypes;
  return own.empty() ? std::vector{Dtype::float32, Dtype::float64} : own;
}

Job base_job(const Selection& selection, const std::string& name, std::uint64_t seed, Dtype dtype) {
  Job job;
  job.name = name;
  job.seed = seed;
  job.dtype = dtype;
  job.candidates = selection.candidates.empty() ? std::vector<std::string>{"kernels"} : selection.candidates;
  job.checks = selection.checks;
  job.contract = selection.contract;
  job.tolerance = selection.tolerance;
  job.promises = selection.promises;
  job.runs = selection.runs.value_or(1);
  job.catalogues = selection.catalogues;
  return job;
}

int seeds_for(const Selection& selection, const Case& entry) {
  const Recipe& recipe = entry.recipe;
  if (selection.seed || !recipe.is_seeded()) return 1;
  const bool is_small = problem_cost(recipe.op, recipe.problem_sizes()) <= small_cost;
  return selection.seeds.value_or(entry.seeds.value_or(is_small ? default_seeds : 1));
}

void add_case_jobs(const Selection& selection, const Case& entry, std::vector<Job>& jobs) {
  const auto recipe = std::make_shared<const Recipe>(entry.recipe);
  const int seeds = seeds_for(selection, entry);
  for (const Dtype dtype : dtypes_for(selection, entry.dtypes)) {
    for (int i = 0; i < seeds; ++i) {
      Job& job = jobs.emplace_back(recipe_job(selection, entry.name, recipe, selection.seed.value_or(i), dtype));
      job.checks.effort = entry.effort;
      job.selector = {"--case", entry.name, "--seed", std::to_string(job.seed)};
      for (const std::filesystem::path& file : selection.catalogues)
        job.selector.insert(job.selector.end(), {"--catalogue", file});
    }
  }
}

/// Refuses before any job is made, since the jobs of a whole run are held in memory, by each of its shards too.
void require_plannable(const Selection& selection, const std::vector<Case>& cases) {
  constexpr Index most_problems = 1'000'000;
  Index problems = 0;
  for (const Case& entry : cases)
    problems += seeds_for(selection, entry) * std::ssize(dtypes_for(selection, entry.dtypes));
  if (problems > most_problems) {
    refuse("these cases, dtypes and --seeds make ", problems, " problems, and the limit for one run is ", most_problems,
           ", whatever its shards; choose fewer, or use verify fuzz");
  }
}

/// Fills in from a report what the command line leaves open.
Selection replay_selection(Selection selection, const Document& report) {
  const std::string candidate = report.text("candidate");
  if (selection.candidates.empty() && parse_candidate(candidate).names_code()) {
    refuse("this report is about ", candidate,
           ", and a file cannot choose code to run. To replay it, add --candidate; ",
           "to judge the outputs stored in it, use verify check");
  }
  if (selection.candidates.empty()) selection.candidates = {candidate};
  if (selection.checks.only.empty()) selection.checks.only = {find_check(report.text("check")).name};
  if (selection.dtypes.empty()) selection.dtypes = {report.text("dtype")};
  if (!selection.seed) selection.seed = static_cast<std::uint64_t>(std::clamp(report.number("seed"), 0.0, 0x1p53));
  if (!selection.runs) selection.runs = replay_of(report).runs;
  const bool same_candidate = selection.candidates == std::vector{candidate};
  if (selection.promises.empty() && same_candidate) selection.promises = parse_ids<Promise>(report.text("promises"));
  // The contract also holds for a mended copy of a user's code, but not for a library or our own.
  const bool is_users_code = std::ranges::all_of(
      selection.candidates, [](const std::string& spec) { return parse_candidate(spec).names_code(); });
  if (same_candidate || is_users_code) selection.contract = selection.contract.with(asked_contract(report));
  if (!selection.tolerance && same_candidate && report.attributes.contains("budget"))
    selection.tolerance = parse_tolerance(report.text("budget"));
  return selection;
}

/// What is left of a truncated report's problem might pass where the whole did not, so the whole is made again if it
/// can be. Gives no jobs if it cannot, or need not.
std::vector<Job> regenerated_jobs(const Selection& selection, const Document& report) {
  std::vector<Job> jobs;
  if (!report.attributes.contains("truncated")) return jobs;
  for (const Case& entry : load_catalogue(selection.catalogues)) {
    if (entry.name == report.text("case")) add_case_jobs(selection, entry, jobs);
  }
  return jobs;
}

std::vector<Job> stored_problem_jobs(const Selection& selection, const std::string& path, const Document& document) {
  const bool is_truncated = is_report(document) && document.attributes.contains("truncated");
  if (is_truncated && document.arrays.empty())
    refuse("this report was too large to keep its problem. Run the original: ", document.text("reproduce"));

  const Dump dump = to_dump(original_problem(document), parse_settings(selection.settings));
  std::vector<Dtype> own_dtypes;
  if (facts(dump.problem.dtype()).bytes == 2) own_dtypes = {dump.problem.dtype(), Dtype::float32, Dtype::float64};
  const std::string hash = fingerprint(std::filesystem::path(path));
  std::vector<Job> jobs;
  for (const Dtype dtype : dtypes_for(selection, own_dtypes)) {
    Job& job = jobs.emplace_back(file_job(selection, path, dump, dtype));
    job.input_hash = hash;
    job.checks.effort = Effort::all;
    job.own_data = holds_own_data(document);
    job.selector.insert(job.selector.begin(), {"--input", path, "--seed", std::to_string(job.seed)});
    if (is_report(document)) job.notices.clear();
    if (!is_truncated) continue;
    job.name += " (its worst sequence only)";
    job.cannot_pass = "the report keeps only part of its problem; to be sure, run " + document.text("reproduce");
  }
  return jobs;
}

}  // namespace

double Job::bytes(bool emulated) const {
  const auto elements = [&](const std::vector<ArraySpec>& arrays, Role role) {
    double sum = 0;
    for (const ArraySpec& array : arrays) {
      const Shape shape = array.shape(sizes);
      if (array.role == role) sum += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
    }
    return sum;
  };
  constexpr double reference_bytes = 8;
  const auto stored_bytes = static_cast<double>(facts(dtype).bytes);
  const auto working_bytes = static_cast<double>(facts(working_dtype(dtype)).bytes);

  // For each input: itself and two calls' gradients, and on the emulator the device's copies of both; the reference's
  // gradient; and that gradient's magnitude and budget.
  const double stored_copies = emulated ? 5 : 3;
  const double per_input = stored_copies * stored_bytes + reference_bytes + 2 * working_bytes;

  // For each cell: occupancies and their budgets, and on the emulator the workspace; and for each kind of arc, the
  // reference's weights and occupancies.
  constexpr double bytes_per_arc = 24;
  const double working_copies = emulated ? 20 : 6;
  const double per_cell = working_copies * working_bytes + bytes_per_arc * static_cast<double>(1 + sizes.durations);
  const double cells = elements(spec(op).outputs, Role::occupancy) / 2;
  return per_input * elements(spec(op).inputs, Role::data) + per_cell * cells;
}

bool Job::has_elements() const { return std::ranges::count(spec(op).inputs.front().shape(sizes), 0) == 0; }

Job recipe_job(const Selection& selection, const std::string& name, const std::shared_ptr<const Recipe>& recipe,
               std::uint64_t seed, Dtype dtype) {
  Job job = base_job(selection, name, seed, dtype);
  job.op = recipe->op;
  job.sizes = recipe->problem_sizes();
  job.has_options = !changed_options(recipe->options).empty();
  job.make = [=] { return within("case " + name, [&] { return generate(*recipe, seed, dtype); }); };
  return job;
}

Job file_job(const Selection& selection, const std::string& path, const Dump& dump, Dtype dtype) {
  Job job = base_job(selection, path, selection.seed.value_or(0), dtype);
  job.op = dump.problem.op;
  job.sizes = dump.problem.sizes();
  job.make = [problem = dump.problem, dtype] { return with_dtype(problem, dtype); };
  for (const std::string& note : dump.notes) job.notices.push_back(fmt::format("{}: {}", path, note));
  for (const std::string& setting : selection.settings) job.selector.insert(job.selector.end(), {"--set", setting});
  return job;
}

std::vector<Job> file_jobs(const Selection& selection, const std::string& path) {
  const Document document = read_document(path);
  return within(path, [&] {
    require_known_version(document);
    if (!is_report(document)) return stored_problem_jobs(selection, path, document);
    const Selection replay = replay_selection(selection, document);
    std::vector<Job> jobs = regenerated_jobs(replay, document);
    if (jobs.empty()) jobs = stored_problem_jobs(replay, path, document);
    for (const Document& call : replay_of(document).earlier_calls) {
      const PastCall earlier = within("earlier", [&] { return to_past_call(call); });
      for (Job& job : jobs) job.earlier_calls.push_back(earlier);
    }
    return jobs;
  });
}

std::vector<Job> plan_jobs(const Selection& selection) {
  if (!selection.settings.empty() && selection.inputs.empty())
    refuse("--set applies to the files of --input, and there are none");
  std::vector<Job> jobs;
  if (!selection.cases.empty() || !selection.suite.empty() || selection.inputs.empty()) {
    std::vector<Case> cases = load_catalogue(selection.catalogues);
    if (!selection.cases.empty()) cases = match_cases(cases, selection.cases);
    if (selection.cases.empty() || !selection.suite.empty()) {
      const Suite suite = parse_suite(selection.suite.empty() ? "quick" : selection.suite);
      std::erase_if(cases, [&](const Case& entry) { return !entry.is_in(suite); });
      if (cases.empty()) refuse("none of the cases asked for is in the suite ", selection.suite);
    }
    std::erase_if(cases, [&](const Case& entry) { return !selection.takes(entry.recipe.op); });
    require_plannable(selection, cases);
    for (const Case& entry : cases) add_case_jobs(selection, entry, jobs);
  }
  for (const std::string& path : selection.inputs)
    std::ranges::move(file_jobs(selection, path), std::back_inserter(jobs));
  std::erase_if(jobs, [&](const Job& job) { return !selection.takes(job.op); });
  if (jobs.empty()) refuse("none of the problems asked for is of an op that --op names");
  return jobs;
}

std::vector<Job> take_shard(const std::vector<Job>& jobs, int shard, int shards) {
  // The dearest go first, each to the least loaded shard.
  const auto work = [&](std::size_t i) {
    constexpr double calls_when_small = 30;
    constexpr double calls_when_large = 8;
    constexpr double calls_for_the_answer = 2;
    constexpr double cost_of_a_call = 2000;
    constexpr double most_work = 1e14;  // Sums of this cannot overflow.
    const double cost = jobs[i].cost();
    const Effort effort = jobs[i].checks.effort;
    double calls = cost <= small_cost || effort == Effort::all ? calls_when_small : calls_when_large;
    if (effort == Effort::answer) calls = calls_for_the_answer;
    return static_cast<Index>(std::min(calls * (cost + cost_of_a_call), most_work));
  };
  std::vector<std::size_t> order(jobs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), work);
  std::vector<Index> loads(shards);
  std::vector<bool> is_own(jobs.size());
  for (const std::size_t i : order) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += work(i);
    is_own[i] = lightest - loads.begin() + 1 == shard;
  }
  std::vector<Job> own;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (is_own[i]) own.push_back(jobs[i]);
  }
  return own;
}

std::vector<Job> one_candidate_at_a_time(const std::vector<Job>& jobs) {
  std::vector<Job> split;
  for (const Job& job : jobs) {
    for (const std::string& candidate : job.candidates) split.emplace_back(job).candidates = {candidate};
  }
  std::ranges::stable_sort(split, {}, &Job::candidates);
  return split;
}

void choose_fresh_processes(std::vector<Job>& jobs) {
  // Plain enough for any candidate to support, and long enough for an order of summation to matter.
  constexpr double ideal_cost = 15000;
  const auto distance = [](const Job& job) {
    return std::tuple(job.checks.effort, job.has_options, job.dtype != Dtype::float32,
                      std::abs(job.cost() - ideal_cost));
  };
  std::map<Op, Job*> chosen;
  for (Job& job : jobs) {
    Job*& best = chosen[job.op];
    if (best == nullptr || distance(job) < distance(*best)) best = &job;
  }
  for (const auto& entry : chosen) entry.second->fresh_process = true;
}

}  // namespace losscheck
