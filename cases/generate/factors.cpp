#include "cases/generate/factors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>

#include "cases/generate/pace.h"

namespace losscheck {
namespace {

template <typename Value>
Level field_level(const std::string& word, Value Recipe::*field, Value value) {
  return {word, [=](Case& entry) { entry.recipe.*field = value; }};
}

Level peak_level(const std::string& word, Logits logits, double margin, Alignment alignment = Alignment::loose) {
  return {word, [=](Case& entry) {
            entry.recipe.logits = logits;
            entry.recipe.margin = margin;
            entry.recipe.alignment = alignment;
          }};
}

Factor values_factor(const OpSpec& op) {
  Factor factor{"values",
                {field_level("random", &Recipe::logits, Logits::random),
                 field_level("constant", &Recipe::logits, Logits::constant), peak_level("trained", Logits::trained, 6),
                 peak_level("early", Logits::peaked, 9, Alignment::early),
                 peak_level("late", Logits::peaked, 9, Alignment::late)}};
  factor.richest = 2;  // Trained.
  if (!op.is_loss()) return factor;
  factor.levels.insert(
      factor.levels.end(),
      {peak_level("mismatched", Logits::mismatched, 20), peak_level("silent", Logits::silent, 12),
       field_level("wide_range", &Recipe::scale, 15.0), field_level("shifted", &Recipe::row_offset, 120.0)});
  const bool adds_two_inputs = std::ranges::count(op.inputs, Role::data, &ArraySpec::role) > 1;
  if (adds_two_inputs) factor.levels.push_back(peak_level("opposed", Logits::opposed, 110));
  return factor;
}

Factor masks_factor() {
  const Level finite{"finite_mask", [](Case& entry) {
                       entry.recipe.masks = Masks::patches;
                       entry.recipe.mask_value = -1e30;
                     }};
  return {"masks",
          {field_level("unmasked", &Recipe::masks, Masks::scattered),
           field_level("patch_mask", &Recipe::masks, Masks::patches),
           field_level("unused_mask", &Recipe::masks, Masks::unused),
           field_level("forced_mask", &Recipe::masks, Masks::forced), finite}};
}

/// The richest level is the last.
template <typename Value>
Factor field_factor(const char* name, Value Recipe::*field, const std::vector<std::pair<const char*, Value>>& levels) {
  Factor factor{name, {}, static_cast<int>(levels.size()) - 1};
  for (const auto& [word, value] : levels) factor.levels.push_back(field_level(word, field, value));
  return factor;
}

Factor flaw_factor() {
  using enum Flaw;
  return field_factor("flaw", &Recipe::flaw,
                      {{"flawless", none},
                       {"nan", nan},
                       {"stray_nan", stray_nan},
                       {"inf", inf},
                       {"blocked", blocked},
                       {"starved", starved}});
}

Factor lengths_factor() {
  using enum Lengths;
  return field_factor("lengths", &Recipe::lengths,
                      {{"full", full},
                       {"uneven", uneven},
                       {"descending", descending},
                       {"ascending", ascending},
                       {"crossed", crossed},
                       {"tight", tight},
                       {"edges", edges}});
}

Factor labels_factor() {
  using enum Labels;
  return field_factor("labels", &Recipe::labels,
                      {{"any_labels", random},
                       {"one_label", equal},
                       {"alternating", alternating},
                       {"extremes", extremes},
                       {"seams", seams}});
}

Factor weights_factor() {
  const auto level = [](const char* word, Weights weights) {
    return Level{word, [=](Case& entry) {
                   entry.recipe.weighted = true;
                   entry.recipe.weights = weights;
                 }};
  };
  return {"weights",
          {field_level("unweighted", &Recipe::weighted, false), level("weighted", Weights::nonzero),
           level("zero_weights", Weights::zeros), level("scaled_weights", Weights::scaled),
           level("one_weight", Weights::equal)},
          1};
}

Factor blank_factor() {
  const auto level = [](const char* word, Index blank) {
    return Level{word, [=](Case& entry) { entry.recipe.options.blank = blank; }};
  };
  return {
      "blank", {level("blank_first", 0), level("blank_middle", blank_in_middle), level("blank_last", blank_at_end)}, 1};
}

Factor windows_factor() {
  const auto level = [](const char* word, Index width, bool wandering) {
    return Level{word, [=](Case& entry) {
                   entry.recipe.sizes.width = width;
                   entry.recipe.wandering = wandering;
                 }};
  };
  return {"windows",
          {level("width=3", 3, false), level("width=2", 2, false), level("width=8", 8, false),
           level("wandering", 4, true)}};
}

Factor durations_factor(const ArraySpec& array) {
  std::vector<std::vector<double>> lists{array.usual_values};
  lists.insert(lists.end(), array.crossed_values.begin(), array.crossed_values.end());
  Factor factor{"durations", {}};
  for (const std::vector<double>& list : lists) {
    factor.levels.push_back(
        {fmt::format("durations={}", fmt::join(list, ",")), [=](Case& entry) { set_durations(entry.recipe, list); }});
  }
  return factor;
}

Level option_level(const std::string& name, const Scalar& value) {
  return {name + "=" + to_string(value), [=](Case& entry) { set_option(entry.recipe.options, name, value); }, name};
}

const std::vector<Scalar>& crossed_values_of(const OptionSpec& option) {
  return option.crossed_values.empty() ? option.fuzz_values : option.crossed_values;
}

bool is_required(const OpSpec& op, const std::string& option) {
  return std::ranges::count(op.required_options, option) > 0;
}

Factor required_option_factor(const std::string& name) {
  Factor factor{name, {}};
  for (const Scalar& value : find_option(name).fuzz_values) factor.levels.push_back(option_level(name, value));
  factor.richest = static_cast<int>(factor.levels.size()) / 2;
  return factor;
}

Factor size_factor(const OpSpec& op) {
  const auto level = [](const char* word, const Sizes& sizes) {
    return Level{word, [=](Case& entry) { set_sizes(entry.recipe, sizes); }};
  };
  Factor factor{"size",
                {level("small", {.batch = 6, .frames = 11, .symbols = 4, .classes = 7}),
                 level("round", {.batch = 4, .frames = 32, .symbols = 16, .classes = 16}),
                 level("long", {.batch = 4, .frames = 131, .symbols = 3, .classes = 5}),
                 level("tall", {.batch = 4, .frames = 9, .symbols = 67, .classes = 10}),
                 level("many", {.batch = 34, .frames = 6, .symbols = 2, .classes = 4})}};
  if (op.inputs.front().has(Axis::classes) || op.is_loss())
    factor.levels.push_back(level("wide", {.batch = 4, .frames = 7, .symbols = 3, .classes = 261}));
  return factor;
}

}  // namespace

std::vector<Factor> factors_of(const OpSpec& op) {
  std::vector<Factor> factors{values_factor(op)};
  if (op.inputs.front().has(Axis::classes) || op.is_loss()) factors.push_back(masks_factor());
  if (op.takes(names::input_lengths)) factors.push_back(lengths_factor());
  if (op.is_loss()) factors.insert(factors.end(), {flaw_factor(), labels_factor(), blank_factor(), weights_factor()});
  if (op.takes(names::ranges)) factors.push_back(windows_factor());
  if (const ArraySpec* array = op.input_with(Axis::durations)) factors.push_back(durations_factor(*array));
  for (const std::string& name : op.required_options) factors.push_back(required_option_factor(name));
  factors.push_back(size_factor(op));
  return factors;
}

std::vector<Level> option_switches(const OpSpec& op) {
  std::vector<Level> switches;
  for (const OptionSpec& option : all_options()) {
    if (std::ranges::count(op.options, option.name) == 0 || is_required(op, option.name)) continue;
    for (const Scalar& value : crossed_values_of(option)) switches.push_back(option_level(option.name, value));
  }
  return switches;
}

std::vector<Level> other_option_values(const OpSpec& op) {
  std::vector<Level> levels;
  for (const std::string& name : op.options) {
    if (is_required(op, name)) continue;
    const OptionSpec& option = find_option(name);
    for (const Scalar& value : option.fuzz_values) {
      if (std::ranges::count(crossed_values_of(option), value) == 0) levels.push_back(option_level(name, value));
    }
  }
  return levels;
}

Level dtype_switch(Dtype dtype) {
  return {facts(dtype).name, [=](Case& entry) { entry.dtypes = {dtype}; }, dtype_group};
}

std::vector<Level> switches_of(const OpSpec& op) {
  std::vector<Level> switches = option_switches(op);
  if (op.takes(names::input_lengths))
    switches.push_back({"frameless", [](Case& entry) { entry.recipe.frameless = true; }, "frameless"});
  for (const Dtype dtype : {Dtype::float64, Dtype::float16, Dtype::bfloat16}) switches.push_back(dtype_switch(dtype));
  return switches;
}

Case bare_case(const OpSpec& op, const std::string& family, const std::string& why) {
  Case entry{.family = family,
             .name = family + "/" + op.name,
             .why = why,
             .dtypes = {Dtype::float32},
             .recipe = {},
             .effort = Effort::answer,
             .seeds = 1};
  entry.recipe.op = op.op;
  entry.recipe.alignment = Alignment::loose;
  for (const std::string& name : op.required_options)
    set_option(entry.recipe.options, name, crossed_values_of(find_option(name)).front());
  return entry;
}

Index lowest_blank(const Recipe& recipe) { return spec(recipe.op).lattice.blank_count(recipe.problem_sizes()) - 1; }

void set_sizes(Recipe& recipe, const Sizes& sizes) {
  constexpr Index least_classes = 4;
  const Index lowest = lowest_blank(recipe);
  recipe.sizes.batch = sizes.batch;
  recipe.sizes.symbols = sizes.symbols;
  recipe.sizes.classes = std::max(sizes.classes, lowest + least_classes);

  // The worst target repeats one label. Others repeat seldom, unless they are drawn at random.
  constexpr Index spare_frames = 3;
  constexpr Index labels_per_repeat = 15;
  std::vector<Index> target(sizes.symbols);
  for (Index u = 0; u < sizes.symbols; ++u) target[u] = recipe.labels == Labels::seams ? u - u / labels_per_repeat : 0;
  const Index needed = Pace(recipe).fewest_frames(target) + spare_frames;
  recipe.sizes.frames = std::max(sizes.frames, needed);

  Index& blank = recipe.options.blank;
  if (blank == blank_at_end) blank = recipe.sizes.classes - 1;
  if (blank == blank_in_middle) blank = (lowest + recipe.sizes.classes) / 2;
  blank = std::max(blank, lowest);
}

void set_durations(Recipe& recipe, const std::vector<double>& durations) {
  const ArraySpec& array = *spec(recipe.op).input_with(Axis::durations);
  recipe.given[array.name] = Tensor::of(Dtype::int32, {std::ssize(durations)}, durations);
}

std::uint64_t seed_of(const std::string& name) { return XXH3_64bits(name.data(), name.size()); }

}  // namespace losscheck
