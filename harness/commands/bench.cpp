#include <fmt/format.h>
#include <fnmatch.h>

#include <nlohmann/json.hpp>

#include "cases/errors.h"
#include "cases/transform.h"
#include "harness/candidates/built_in.h"
#include "harness/candidates/conversion.h"
#include "harness/commands/commands.h"
#include "harness/running/environment.h"
#include "reports/text.h"

namespace losscheck {
namespace {

constexpr Index range_width = 5;
constexpr double mib = 0x1p20;

struct BenchShape {
  std::string name;
  Recipe recipe;
};

/// `op` may be "pipeline": the simple loss, ranges, gather and pruned loss together.
BenchShape make_shape(const std::string& name, const std::string& op, Sizes sizes) {
  Recipe recipe;
  if (op == "pipeline") {
    recipe.op = std::ranges::find_if(all_ops(), &OpSpec::starts_pipeline)->op;
    recipe.options.range_width = range_width;
  } else {
    recipe.op = parse_op(op);
  }
  recipe.sizes = sizes;
  recipe.sizes.width = range_width;
  if (spec(recipe.op).lattice.blank_count(recipe.problem_sizes()) > 1) recipe.options.blank = sizes.classes - 1;
  // Padding is most of what a lattice of rows can skip. CTC's gains little by it, and cuDNN is documented for full
  // lengths.
  recipe.lengths = spec(recipe.op).lattice.has_row_per_node ? Lengths::speech : Lengths::full;
  if (!spec(recipe.op).is_loss()) refuse("--shape ", name, ": only losses are timed");
  return {name, recipe};
}

/// From "B,T,U,V", which is part of the argument `shape`.
Sizes parse_sizes(const std::string& shape, const std::string& list) {
  std::vector<Index> numbers;
  std::istringstream parts(list);
  for (std::string part; std::getline(parts, part, ',');) {
    const Scalar value = parse_scalar(part);
    numbers.push_back(std::holds_alternative<Index>(value) ? std::get<Index>(value) : -1);
  }
  constexpr std::array<Index, 4> least{1, 1, 0, 2};
  const auto fits = [](Index number, Index lowest) { return number >= lowest && number <= longest_axis; };
  if (!std::ranges::equal(numbers, least, fits))
    refuse("--shape is '", shape,
           "'; expected OP:B,T,U,V, such as ctc:32,400,80,500, with B and T from 1 and V from 2");
  return {.batch = numbers[0], .frames = numbers[1], .symbols = numbers[2], .classes = numbers[3]};
}

std::vector<BenchShape> choose_shapes(const std::vector<std::string>& patterns) {
  std::vector<BenchShape> built_in{
      make_shape("ctc/tiny", "ctc", {1, 16, 4, 8}),
      make_shape("ctc/ocr", "ctc", {64, 128, 24, 100}),
      make_shape("ctc/characters", "ctc", {32, 800, 200, 32}),
      make_shape("ctc/subwords", "ctc", {32, 400, 80, 500}),
      make_shape("ctc/large_vocabulary", "ctc", {32, 250, 40, 5000}),
      make_shape("ctc/long_form", "ctc", {4, 8000, 1500, 32}),
  };
  for (const std::string op : {"rnnt", "rnnt_simple", "rnnt_pruned", "pipeline"})
    built_in.push_back(make_shape(op + "/librispeech", op, {30, 440, 105, 500}));
  if (patterns.empty()) return built_in;

  std::vector<BenchShape> chosen;
  for (const std::string& pattern : patterns) {
    const std::size_t colon = pattern.find(':');
    const std::size_t before = chosen.size();
    if (colon != std::string::npos) {
      chosen.push_back(make_shape(pattern, pattern.substr(0, colon), parse_sizes(pattern, pattern.substr(colon + 1))));
    }
    std::vector<std::string> names;
    for (const BenchShape& shape : built_in) {
      if (fnmatch(pattern.c_str(), names.emplace_back(shape.name).c_str(), FNM_LEADING_DIR) == 0)
        chosen.push_back(shape);
    }
    if (chosen.size() == before) refuse_unknown("shape", pattern, names);
  }
  return chosen;
}

/// Bytes read plus bytes written, per second, in a copy that is too large for the cache.
double copy_bandwidth(const kernels::Device& device) {
  constexpr std::size_t bytes = std::size_t{512} << 20U;
  device.enter(0);
  const kernels::DeviceMemory from = device.allocate(bytes);
  const kernels::DeviceMemory to = device.allocate(bytes);
  device.fill(from.get(), 1, bytes, nullptr);
  const auto copy = [&] { return device.seconds(nullptr, [&] { device.copy(to.get(), from.get(), bytes, nullptr); }); };
  return 2 * static_cast<double>(bytes) / std::ranges::min(repeat_timing(0.1, copy));
}

/// What must move: the inputs outside the padding read twice, and the gradient written once.
double bytes_moved(const Problem& problem) {
  Index bytes = 0;
  for (const ArraySpec& array : spec(problem.op).inputs) {
    if (array.role != Role::data) continue;
    bytes += 3 * problem[array.name].byte_count();
    for_each_padding(problem, array,
                     [&](Index /*first*/, Index count) { bytes -= 2 * count * facts(problem.dtype()).bytes; });
  }
  return static_cast<double>(bytes);
}

/// Only our own candidates make this promise by themselves.
bool is_peer(const Candidate& candidate) { return !candidate.traits().promises.contains(Promise::strict_budget); }

struct Result {
  const Candidate* candidate;
  Verdict verdict;
  std::string route;
  Timing timing;

  [[nodiscard]] double quantile(double share) const {
    return timing.seconds[static_cast<std::size_t>(share * static_cast<double>(timing.seconds.size()))];
  }
};

Result measure(Subject& subject, Candidate& candidate, const Arguments& arguments) {
  const Contract contract = candidate.contract_for(subject.problem.op, arguments.selection.contract);
  Trial trial(subject, candidate,
              {.tolerance = tolerance_for(candidate, {}, contract, std::nullopt), .contract = contract});
  const Judgement judgement = judge(trial, {.only = {"accuracy", "pipeline"}}, false);
  Result result{&candidate, judgement.record.verdict, judgement.record.route, {{}, 0, judgement.record.note}};
  if (result.verdict == Verdict::diverged)
    result.timing.note = "wrong, so not timed: " + id_of(judgement.findings[0].kind);
  if (result.verdict == Verdict::pass || result.verdict == Verdict::inconclusive) {
    result.timing = time_under(contract, candidate, subject.problem, arguments.seconds > 0 ? arguments.seconds : 0.3);
  }
  std::ranges::sort(result.timing.seconds);
  return result;
}

class Bench {
 public:
  explicit Bench(const Arguments& arguments) : arguments_(arguments) {
    const Placement placement = resolve_device(arguments.run.placement);
    std::vector<std::string> specs = arguments.selection.candidates;
    if (specs.empty()) specs = {placement.device == "cpu" ? "reference" : "kernels"};
    Environment environment = host_environment();
    // Measured before any worker has the device, which may be exclusive.
    bandwidth_[placement.device] = copy_bandwidth(*open_device(placement.device));
    leave_device(placement);
    for (const std::string& spec : specs) {
      const Candidate::Traits& traits =
          candidates_.emplace_back(make_candidate(parse_candidate(spec), placement))->traits();
      environment.insert(traits.environment.begin(), traits.environment.end());
      if (!bandwidth_.contains(traits.device)) bandwidth_[traits.device] = copy_bandwidth(*open_device(traits.device));
    }
    results_ = {
        {"environment", environment}, {"copy_bytes_per_second", bandwidth_}, {"results", nlohmann::json::array()}};
    for (const auto& [device, bytes] : bandwidth_) {
      fmt::print("{} ({}) copies {:.0f} GB/s\n", device,
                 environment[device == "cpu" || !environment.contains("gpu") ? "cpu" : "gpu"], bytes / 1e9);
    }
    fmt::print("{:<26}{:<9}{:<13}{:>11}{:>8}{:>10}{:>9}{:>9}  {}\n", "shape", "dtype", "candidate", "median ms",
               "spread", "peak MiB", "vs peer", "of copy", "note");
  }

  void run(const BenchShape& shape, Dtype dtype) {
    if (recipe_job({}, shape.name, std::make_shared<Recipe>(shape.recipe), 0, dtype).bytes(false) >
        0.9 * usable_memory()) {
      return fmt::print("{:<26}{:<9}not run: it does not fit this machine's memory\n", shape.name, facts(dtype).name);
    }
    Subject subject(generate(shape.recipe, 0, dtype),
                    std::ranges::any_of(candidates_, [](const auto& candidate) { return is_peer(*candidate); }));
    std::vector<Result> results;
    double best_peer = HUGE_VAL;
    for (const auto& candidate : candidates_) {
      const Result& result = results.emplace_back(measure(subject, *candidate, arguments_));
      if (is_peer(*candidate) && !result.timing.seconds.empty()) best_peer = std::min(best_peer, result.quantile(0.5));
    }
    for (const Result& result : results) {
      if (result.verdict != Verdict::unsupported) report(shape.name, subject.problem, result, best_peer);
    }
    std::fflush(stdout);
  }

  [[nodiscard]] int finish() const {
    if (!arguments_.json.empty())
      replace_file(arguments_.json, results_.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
    if (diverged_) return 1;
    return timed_ ? 0 : 125;
  }

 private:
  void report(const std::string& shape, const Problem& problem, const Result& result, double best_peer) {
    const Candidate::Traits& traits = result.candidate->traits();
    const Sizes sizes = problem.sizes();
    nlohmann::json& row = results_["results"].emplace_back(
        nlohmann::json{{"shape", shape},
                       {"sizes", {sizes.batch, sizes.frames, sizes.symbols, sizes.classes}},
                       {"dtype", facts(problem.dtype()).name},
                       {"candidate", traits.spec},
                       {"device", traits.device},
                       {"verdict", to_string(result.verdict)},
                       {"route", result.route},
                       {"note", result.timing.note}});
    fmt::print("{:<26}{:<9}{:<13}", shape, facts(problem.dtype()).name, printable(traits.spec));
    diverged_ |= result.verdict == Verdict::diverged;
    if (result.timing.seconds.empty()) return fmt::print(" {}\n", printable(result.timing.note));

    timed_ = true;
    const double median = result.quantile(0.5);
    const double spread = (result.quantile(0.75) - result.quantile(0.25)) / median;
    const double share = bytes_moved(problem) / median / bandwidth_.at(traits.device);
    row.update({{"median_seconds", median},
                {"spread", spread},
                {"peak_bytes", result.timing.peak_bytes},
                {"speedup_over_best_peer", best_peer / median},
                {"share_of_copy_bandwidth", share}});
    fmt::print("{:>11.4f}{:>7.0f}%{:>10}{:>9}{:>8.0f}%  {}\n", 1e3 * median, 100 * spread,
               result.timing.peak_bytes > 0 ? fmt::format("{:.1f}", result.timing.peak_bytes / mib) : "-",
               best_peer < HUGE_VAL ? fmt::format("{:.2f}x", best_peer / median) : "-", 100 * share,
               printable(result.route) + (result.verdict == Verdict::inconclusive ? " (gradient inconclusive)" : ""));
  }

  const Arguments& arguments_;
  std::vector<std::unique_ptr<Candidate>> candidates_;
  std::map<std::string, double> bandwidth_;
  nlohmann::json results_;
  bool diverged_ = false;
  bool timed_ = false;
};

}  // namespace

int bench_command(const Arguments& arguments) {
  const std::vector<BenchShape> shapes = choose_shapes(arguments.shapes);
  std::vector<Dtype> dtypes;
  for (const std::string& name : arguments.selection.dtypes) dtypes.push_back(parse_real_dtype(name));
  if (dtypes.empty()) dtypes = {Dtype::float32};
  if (!arguments.json.empty()) require_writable(std::filesystem::path(arguments.json).parent_path());
  Bench bench(arguments);
  for (const BenchShape& shape : shapes) {
    if (!arguments.selection.takes(shape.recipe.op)) continue;
    for (const Dtype dtype : dtypes) bench.run(shape, dtype);
  }
  return bench.finish();
}

}  // namespace losscheck
