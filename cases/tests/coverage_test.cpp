// What the generated cases cover, counted from their recipes and problems, and not by the code that chose them.
#include <catch.h>

#include <cmath>
#include <set>

#include "cases/errors.h"
#include "cases/generate/catalogue.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

using Features = std::map<std::string, std::string>;

template <typename Value>
std::string code_of(Value value) {
  return std::to_string(static_cast<int>(value));
}

Features switches_in(const Case& entry, Dtype dtype) {
  Features on;
  for (const auto& [name, value] : changed_options(entry.recipe.options)) on[name] = to_string(value);
  for (const std::string& name : spec(entry.recipe.op).required_options) on.erase(name);
  if (dtype != Dtype::float32) on["dtype"] = facts(dtype).name;
  if (entry.recipe.frameless) on["frameless"] = "1";
  return on;
}

std::vector<std::string> levels_in(const Case& entry) {
  const Recipe& recipe = entry.recipe;
  const OpSpec& op = spec(recipe.op);
  const Index blank = recipe.options.blank;
  const bool is_first = blank == op.lattice.blank_count(recipe.problem_sizes()) - 1;
  std::string durations;
  for (const auto& given : recipe.given) {
    for (const double value : given.second.values()) durations += code_of(value) + " ";
  }
  return {code_of(recipe.logits) + code_of(recipe.alignment) + code_of(recipe.scale) + code_of(recipe.row_offset),
          code_of(recipe.masks) + code_of(std::isinf(recipe.mask_value)),
          code_of(recipe.lengths),
          code_of(recipe.flaw),
          code_of(recipe.labels),
          code_of(is_first) + code_of(blank == recipe.sizes.classes - 1),
          code_of(recipe.weighted) + code_of(recipe.weights),
          code_of(recipe.sizes.width),
          durations,
          op.required_options.empty() ? "" : code_of(recipe.options.range_width),
          entry.name.substr(entry.name.rfind('/'))};
}

/// The problems of one op and family, by the switches that they have on.
class Census {
 public:
  Census(const std::vector<Case>& cases, const std::string& family, Op op) {
    for (const Case& entry : cases) {
      if (entry.family != family || entry.recipe.op != op) continue;
      const std::vector<std::string> levels = levels_in(entry);
      levels_.resize(levels.size());
      for (std::size_t i = 0; i < levels.size(); ++i) levels_[i].insert(levels[i]);
      for (const Dtype dtype : entry.dtypes) rows_[switches_in(entry, dtype)].push_back(levels);
    }
  }

  /// Whether, with just those switches on, all levels meet in `factors` and any `more` later factors.
  [[nodiscard]] bool covers(const Features& on, int more, const std::vector<std::size_t>& factors = {}) const {
    if (!rows_.contains(on)) return false;
    if (more == 0) return has_all_levels(rows_.at(on), factors);
    for (std::size_t next = factors.empty() ? 0 : factors.back() + 1; next < levels_.size(); ++next) {
      std::vector<std::size_t> longer = factors;
      longer.push_back(next);
      if (!covers(on, more - 1, longer)) return false;
    }
    return true;
  }

 private:
  using Rows = std::vector<std::vector<std::string>>;

  [[nodiscard]] bool has_all_levels(const Rows& rows, const std::vector<std::size_t>& factors) const {
    std::size_t due = 1;
    for (const std::size_t factor : factors) due *= levels_[factor].size();
    std::set<std::string> met;
    for (const auto& row : rows) {
      std::string key;
      for (const std::size_t factor : factors) key += row[factor] + "|";
      met.insert(key);
    }
    return met.size() == due;
  }

  std::vector<std::set<std::string>> levels_;
  std::map<Features, Rows> rows_;
};

bool are_valid(const OpSpec& op, const Features& on) {
  Options options;
  for (const std::string& name : op.required_options) set_option(options, name, Index{1});
  for (const auto& [name, value] : on) {
    if (name != "dtype" && name != "frameless") set_option(options, name, parse_scalar(value));
  }
  try {
    validate_options(op.op, options);
  } catch (const InputError&) {
    return false;
  }
  return true;
}

/// Every valid set of up to `most` switches.
std::set<Features> due_switches(const OpSpec& op, int most) {
  std::vector<Features::value_type> all{{"dtype", "float64"}, {"dtype", "float16"}, {"dtype", "bfloat16"}};
  if (op.takes(names::input_lengths)) all.emplace_back("frameless", "1");
  for (const std::string& name : op.options) {
    if (std::ranges::count(op.required_options, name) > 0) continue;
    const OptionSpec& option = find_option(name);
    const std::vector<Scalar>& values = option.crossed_values.empty() ? option.fuzz_values : option.crossed_values;
    REQUIRE_FALSE(values.empty());
    for (const Scalar& value : values) all.emplace_back(name, to_string(value));
  }
  std::set<Features> sets{{}};
  for (int round = 0; round < most; ++round) {
    const std::set<Features> smaller = sets;
    for (const Features& base : smaller) {
      for (const auto& one : all) {
        Features on = base;
        on.insert(one);
        if (are_valid(op, on)) sets.insert(on);
      }
    }
  }
  return sets;
}

Problem problem_named(const std::string& name) {
  return generate(match_cases(load_catalogue(), {name}).front().recipe, 0, Dtype::float32);
}

}  // namespace

TEST_CASE("every pair and every triple meets, with no other switch on") {
  const auto [family, strength] = GENERATE(table<std::string, int>({{"every_pair", 2}, {"every_triple", 3}}));
  const std::vector<Case> cases = load_catalogue();
  for (const OpSpec& op : all_ops()) {
    const Census census(cases, family, op.op);
    for (const Features& on : due_switches(op, strength)) {
      std::string words = op.name;
      for (const auto& [name, value] : on) words.append(" ").append(name).append("=").append(value);
      CAPTURE(family, words);
      CHECK(census.covers(on, strength - static_cast<int>(on.size())));
    }
  }
}

TEST_CASE("no two built-in cases have one name") {
  std::set<std::string> seen;
  for (const Case& entry : load_catalogue()) {
    if (!seen.insert(entry.name).second) FAIL(entry.name);
  }
}

TEST_CASE("a crossed case has the masks, the padding and the tight lengths that it names") {
  for (const Case& entry : match_cases(load_catalogue(), {"every_pair"})) {
    const Recipe& recipe = entry.recipe;
    CAPTURE(entry.name);
    const Problem problem = generate(recipe, 0, Dtype::float32);
    const OpSpec& op = spec(recipe.op);
    if (recipe.masks != Masks::scattered) {
      const std::vector<double> values = with_padding_values(problem, 0, 0)[op.inputs.front().name].values();
      CHECK(std::ranges::any_of(values, [](double value) { return value < -1e20; }));
    }
    if (recipe.lengths != Lengths::full) {
      const std::vector<bool> padding = padding_mask(problem, op.inputs.front());
      CHECK(std::ranges::count(padding, true) > 0);
    }
    if (recipe.lengths == Lengths::tight && op.is_loss() && !problem.has_windows())
      CHECK(problem.frames(2) == op.lattice.fewest_frames(problem, 2));
  }
}

TEST_CASE("each op goes past the limits on each axis that it has") {
  const std::vector<Case> cases = match_cases(load_catalogue(), {"far_out"});
  for (const OpSpec& op : all_ops()) {
    CAPTURE(op.name);
    const auto largest = [&](Suite suite, Index Sizes::*axis) {
      Index size = 0;
      for (const Case& entry : cases) {
        if (entry.recipe.op == op.op && entry.is_in(suite)) size = std::max(size, entry.recipe.problem_sizes().*axis);
      }
      return size;
    };
    CHECK(largest(Suite::quick, &Sizes::frames) > 32767);
    CHECK(largest(Suite::full, &Sizes::frames) > 65535);
    CHECK(largest(Suite::quick, &Sizes::symbols) > 1024);
    CHECK(largest(Suite::quick, &Sizes::batch) > 2048);
    CHECK(largest(Suite::full, &Sizes::batch) > 65535);
    if (op.is_loss()) CHECK(largest(Suite::quick, &Sizes::classes) > 65535);
    if (op.takes(names::ranges)) CHECK(largest(Suite::quick, &Sizes::width) > 256);
    if (op.input_with(Axis::durations) != nullptr) CHECK(largest(Suite::quick, &Sizes::durations) > 256);
  }
}

TEST_CASE("one batch straddles every power of two, and labels pass 16 bits") {
  const std::vector<double> frames = problem_named("far_out/ctc/frames=4100")[names::input_lengths].values();
  for (Index power = 32; power <= 4096; power *= 2) {
    CHECK(std::ranges::count(frames, power) == 1);
    CHECK(std::ranges::count(frames, power + 1) == 1);
  }
  CHECK(problem_named("far_out/ctc/classes=66000").labels(0) == std::vector<Index>{65999, 463, 65536});
}

TEST_CASE("fuzzing draws non-finite values, and now and then a large problem") {
  int flawed = 0;
  int large = 0;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const Recipe recipe = random_recipe(seed);
    if (recipe.flaw == Flaw::nan || recipe.flaw == Flaw::inf) ++flawed;
    if (problem_cost(recipe.op, recipe.problem_sizes()) > 1e6) ++large;
  }
  CHECK(flawed > 20);
  CHECK(large > 3);
  CHECK(large < 50);
}

}  // namespace losscheck
