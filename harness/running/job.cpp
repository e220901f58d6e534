#include "harness/running/job.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cases/errors.h"
#include "cases/transform.h"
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
  return !dtypes.empty() ? dtypes : !own.empty() ? own : std::vector{Dtype::float32, Dtype::float64};
}

Job base_job(const Selection& selection, const std::string& name, std::uint64_t seed, Dtype dtype) {
  Job job;
  job.name = name;
  job.seed = seed;
  job.dtype = dtype;
  job.candidates = selection.candidates.empty() ? std::vector<std::string>{"kernels"} : selection.candidates;
  job.checks = selection.checks;
  job.tolerance = selection.tolerance;
  return job;
}

void add_case_jobs(const Selection& selection, const Case& entry, std::vector<Job>& jobs) {
  const Recipe& recipe = entry.recipe;
  const bool is_small = problem_cost(recipe.op, recipe.problem_sizes()) <= small_cost;
  const int seeds = selection.seed || !recipe.is_seeded() ? 1 : selection.seeds.value_or(is_small ? default_seeds : 1);
  for (const Dtype dtype : dtypes_for(selection, entry.dtypes)) {
    for (int i = 0; i < seeds; ++i) {
      Job& job = jobs.emplace_back(recipe_job(selection, entry.name, recipe, selection.seed.value_or(i), dtype));
      job.selector = {"--case", entry.name, "--seed", std::to_string(job.seed)};
      for (const std::filesystem::path& file : selection.catalogues)
        job.selector.insert(job.selector.end(), {"--catalogue", file});
    }
  }
}

/// Fills in from a report what the command line leaves open.
Selection replay_selection(Selection selection, const Document& report) {
  const std::string candidate = report.text("candidate");
  if (selection.candidates.empty() && !is_named_candidate(candidate)) {
    refuse("this report is about ", candidate,
           ", and a file cannot choose code to run. To replay it, add --candidate; ",
           "to judge the outputs stored in it, use verify check");
  }
  if (selection.candidates.empty()) selection.candidates = {candidate};
  if (selection.checks.empty()) selection.checks = {find_check(report.text("check")).name};
  if (selection.dtypes.empty()) selection.dtypes = {report.text("dtype")};
  if (!selection.seed) selection.seed = static_cast<std::uint64_t>(std::clamp(report.number("seed"), 0.0, 0x1p53));
  const bool same_candidate = selection.candidates == std::vector{candidate};
  if (!selection.tolerance && same_candidate && report.attributes.contains("budget"))
    selection.tolerance = parse_tolerance(report.text("budget"));
  return selection;
}

}  // namespace

double Job::bytes(bool emulated) const {
  const auto elements = [&](const std::vector<ArraySpec>& arrays, Role role) {
    double sum = 0;
    for (const ArraySpec& array : arrays) {
      const Shape shape = array.shape(sizes);
      sum += array.role != role ? 0 : std::accumulate(shape.begin(), shape.end(), 1.0, [](double product, Index size) {
        return product * static_cast<double>(size);
      });
    }
    return sum;
  };
  const auto stored = static_cast<double>(facts(dtype).bytes);
  const auto working = static_cast<double>(facts(working_dtype(dtype)).bytes);
  // Inputs, two runs' outputs, the reference, its magnitudes and the budget; then the lattices.
  const double per_input = (emulated ? 5 : 3) * stored + 8 + 2 * working;
  const double per_cell = (emulated ? 20 : 6) * working + 24 * static_cast<double>(1 + sizes.durations);
  return per_input * elements(spec(op).inputs, Role::data) + per_cell * elements(spec(op).outputs, Role::occupancy) / 2;
}

Job recipe_job(const Selection& selection, const std::string& name, const Recipe& recipe, std::uint64_t seed,
               Dtype dtype) {
  Job job = base_job(selection, name, seed, dtype);
  job.op = recipe.op;
  job.sizes = recipe.problem_sizes();
  job.has_options = !changed_options(recipe.options).empty();
  job.make = [=] { return within("case " + name, [&] { return generate(recipe, seed, dtype); }); };
  return job;
}

std::vector<Job> file_jobs(const Selection& asked, const std::string& path) {
  const Document document = read_document(path);
  return within(path, [&] {
    require_known_version(document);
    const Selection selection = is_report(document) ? replay_selection(asked, document) : asked;
    const bool is_truncated = document.attributes.contains("truncated");
    // What is left of a problem might pass where the whole did not, so the whole is made again if it can be.
    for (const Case& entry : is_truncated ? load_catalogue(selection.catalogues) : std::vector<Case>()) {
      if (entry.name != document.text("case")) continue;
      std::vector<Job> jobs;
      add_case_jobs(selection, entry, jobs);
      return jobs;
    }
    if (is_truncated && document.arrays.empty()) {
      refuse("this report was too large to keep its problem. Run the original: ", document.text("reproduce"));
    }

    const std::string name = is_truncated ? path + " (its worst sequence only)" : path;
    const Problem problem = to_dump(original_problem(document), parse_settings(selection.settings)).problem;
    const bool is_half = facts(problem.dtype()).bytes == 2;
    std::vector<Job> jobs;
    for (const Dtype dtype :
         dtypes_for(selection,
                    is_half ? std::vector{problem.dtype(), Dtype::float32, Dtype::float64} : std::vector<Dtype>())) {
      Job& job = jobs.emplace_back(base_job(selection, name, selection.seed.value_or(0), dtype));
      job.op = problem.op;
      job.sizes = problem.sizes();
      job.make = [=] { return with_dtype(problem, dtype); };
      job.input_hash = jobs.size() > 1 ? jobs[0].input_hash : fingerprint(std::filesystem::path(path));
      job.selector = {"--input", path, "--seed", std::to_string(job.seed)};
      for (const std::string& setting : selection.settings) job.selector.insert(job.selector.end(), {"--set", setting});
    }
    return jobs;
  });
}

std::vector<Job> plan_jobs(const Selection& selection) {
  for (const std::string& check : selection.checks) std::ignore = find_check(check);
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
    for (const Case& entry : cases) add_case_jobs(selection, entry, jobs);
  }
  for (const std::string& path : selection.inputs)
    std::ranges::move(file_jobs(selection, path), std::back_inserter(jobs));
  return jobs;
}

std::vector<Job> take_shard(const std::vector<Job>& jobs, int shard, int shards) {
  // A small problem gets about 30 calls, and a large one 4. The dearest go first, each to the least loaded shard.
  const auto work = [&](std::size_t i) {
    return static_cast<Index>(
        std::min(jobs[i].cost() <= small_cost ? 30 * (jobs[i].cost() + 2000) : 4 * jobs[i].cost(), 1e14));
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

void choose_fresh_processes(std::vector<Job>& jobs) {
  // Plain enough for any candidate to support, and long enough for an order of summation to matter.
  constexpr double ideal_cost = 15000;
  const auto distance = [](const Job& job) {
    return std::tuple(job.has_options, job.dtype != Dtype::float32, std::abs(job.cost() - ideal_cost));
  };
  std::map<Op, Job*> chosen;
  for (Job& job : jobs) {
    Job*& best = chosen[job.op];
    if (best == nullptr || distance(job) < distance(*best)) best = &job;
  }
  for (const auto& entry : chosen) entry.second->fresh_process = true;
}

}  // namespace losscheck
