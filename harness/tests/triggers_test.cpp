// Faults with a known trigger, and the heading that a run gives them.
#include <catch.h>

#include "harness/diagnosis/trigger_finder.h"
#include "harness/tests/scripted.h"
#include "reports/causes.h"

namespace losscheck {
namespace {

using Condition = std::function<bool(const Problem&, Index sequence)>;

/// A problem with many features at once, all but one of which are beside the point.
Problem busy_problem() {
  Recipe recipe;
  recipe.op = Op::rnnt;
  recipe.options = {.blank = 3, .delay_penalty = 0.01};
  recipe.sizes = {.batch = 5, .frames = 48, .symbols = 20, .classes = 70};
  recipe.masked = 0.05;
  std::vector<double> labels;
  for (Index i = 0; i < 100; ++i) labels.push_back(std::array{5.0, 5.0, 69.0, 0.0, 7.0}[i % 5]);
  recipe.given = {{names::targets, Tensor::of(Dtype::int32, {5, 20}, labels)},
                  {names::input_lengths, Tensor::of(Dtype::int32, {5}, {48, 30, 1, 41, 12})},
                  {names::target_lengths, Tensor::of(Dtype::int32, {5}, {20, 0, 2, 17, 6})},
                  {names::grad_loss, Tensor::of(Dtype::float64, {5}, {1, 2, 0.5, -1, 0})}};
  return generate(recipe, 0, Dtype::float32);
}

std::string triggers_of(const Condition& condition) {
  Scripted candidate([&](const Scene& scene) {
    for (Index b = 0; b < scene.problem.sizes().batch; ++b) {
      if (condition(scene.problem, b)) scene.add(names::loss, b, 0.37);
    }
  });
  Subject subject(busy_problem(), true);
  Trial trial(subject, candidate, {});
  Finding finding = judge(trial, {.only = {"accuracy"}}).findings.at(0);
  TriggerFinder().explain(trial, trial.flagged.at(0).call, finding);
  std::string ids;
  for (const Pattern& trigger : finding.diagnosis.triggers) ids += (ids.empty() ? "" : " ") + id_of(trigger);
  return ids;
}

bool has_label(const Problem& problem, Index b, const std::function<bool(Index)>& test) {
  return std::ranges::any_of(problem.labels(b), test);
}

bool repeats_a_label(const Problem& problem, Index b) {
  return has_label(problem, b, [&](Index label) { return std::ranges::count(problem.labels(b), label) > 1; });
}

bool has_equal_neighbours(const Problem& problem, Index b) {
  const std::vector<Index> labels = problem.labels(b);
  return std::ranges::adjacent_find(labels) != labels.end();
}

std::vector<std::pair<std::string, Condition>> conditions() {
  using P = const Problem&;
  return {
      {"any_input", [](P, Index) { return true; }},
      {"only_no_symbols", [](P p, Index b) { return p.symbols(b) == 0; }},
      {"only_one_frame", [](P p, Index b) { return p.frames(b) == 1; }},
      {"only_more_symbols_than_frames", [](P p, Index b) { return p.symbols(b) > p.frames(b); }},
      {"only_shorter_than_arrays:frames", [](P p, Index b) { return p.frames(b) < p.sizes().frames; }},
      {"only_repeated_label", repeats_a_label},
      {"only_label_twice_in_a_row", has_equal_neighbours},
      {"only_first_class_as_label", [](P p, Index b) { return has_label(p, b, [](Index y) { return y == 0; }); }},
      {"only_high_label:64", [](P p, Index b) { return has_label(p, b, [](Index y) { return y >= 64; }); }},
      {"only_blank_not_first", [](P p, Index) { return p.options.blank != 0; }},
      {"only_negative_weight", [](P p, Index b) { return p.grad_loss(b) < 0; }},
      {"only_in_dtype:float32", [](P p, Index) { return p.dtype() == Dtype::float32; }},
      {"only_no_symbols only_with_option:delay_penalty",
       [](P p, Index b) { return p.symbols(b) == 0 && p.options.delay_penalty > 0; }},
      {"depends_on_batch", [](P, Index b) { return b > 0; }},
      {"from_size:sequences,4,3", [](P, Index b) { return b >= 3; }},
      {"from_size:frames,33,32", [](P p, Index b) { return p.frames(b) > 32; }},
      {"from_size:symbols,16,15", [](P p, Index b) { return p.symbols(b) + 1 > 16; }},
      {"from_size:classes,65,64", [](P p, Index) { return p.sizes().classes > 64; }},
      {"only_off_multiples:classes,8", [](P p, Index) { return p.sizes().classes % 8 != 0; }},
      {"only_multiples:frames,16", [](P p, Index b) { return p.frames(b) % 16 == 0; }},
      {"only_large_together:frames,symbols", [](P p, Index b) { return p.frames(b) * p.symbols(b) > 512; }},
      {"from_elements", [](P p, Index) { return p[names::logits].size() > 20000; }},
  };
}

Clue clue(const std::string& pattern, const std::vector<std::string>& triggers, const std::string& op = "ctc") {
  Clue made{.candidate = "theirs", .op = op, .pattern = parse_pattern(pattern)};
  for (const std::string& trigger : triggers) made.triggers.push_back(parse_pattern(trigger));
  return made;
}

std::set<std::string> headings(const std::vector<Clue>& clues) {
  std::set<std::string> sentences;
  for (const Cause& cause : find_causes(clues)) sentences.insert(cause.sentence);
  return sentences;
}

}  // namespace

TEST_CASE("a search finds the one trigger among many features") {
  const auto [expected, condition] = GENERATE(from_range(conditions()));
  const std::string found = triggers_of(condition);
  // Where on the border of a product the search ends is its own affair.
  const bool is_product = expected.starts_with("only_large_together") || expected == "from_elements";
  CHECK((is_product ? found.substr(0, expected.size()) : found) == expected);
}

TEST_CASE("state that one call leaves for the next is told from chance") {
  const auto triggers_for = [](const Script& script) {
    Scripted candidate(script);
    Subject subject(case_problem("ragged/ctc"), true);
    CallLog log(1 << 20);
    Trial trial(subject, candidate, {.tolerance = {}, .earlier_calls = {{case_problem("tiny/ctc"), {}}}, .log = &log});
    Finding finding = judge(trial, {.only = {"accuracy"}}).findings.at(0);
    TriggerFinder().explain(trial, trial.flagged.at(0).call, finding);
    return finding.diagnosis.triggers;
  };
  const std::vector<Pattern> state{{PatternId::only_after_other_calls}};
  Index last_frames = 0;
  CHECK(triggers_for([&](const Scene& scene) {
          if (std::exchange(last_frames, scene.problem.sizes().frames) < scene.problem.sizes().frames)
            scene.add(names::loss, 0, 1);
        }) == state);
  CHECK(triggers_for([](const Scene& scene) {
          if (scene.number % 7 == 2) scene.add(names::loss, 0, 1);
        }) != state);
}

TEST_CASE("an output that was never written is not called 0") {
  const auto leaves_loss = [](const Scene& scene) {
    Tensor& loss = scene.outcome.outputs.at(names::loss);
    std::fill_n(loss.data(), loss.byte_count(), static_cast<std::byte>(scene.conditions.poison));
  };
  CHECK(try_script(leaves_loss).divergences.at(0).pattern.id == PatternId::never_written);
  CHECK(try_script([](const Scene& scene) { scene.scale(names::loss, 0); }).divergences.at(0).pattern.id ==
        PatternId::zero_loss);
}

TEST_CASE("a heading says only what holds of all the failures") {
  using Set = std::set<std::string>;
  const Clue no_path = clue("unexpected_nan", {"only_no_path"});
  CHECK(headings({no_path, no_path}) == Set{"only sequences with no path; NaN where the answer is a number"});
  // Another failure contradicts "only".
  CHECK(headings({no_path, clue("unexpected_nan", {"only_masked_class"})}) ==
        Set{"sequences with no path; NaN where the answer is a number",
            "sequences with a masked class; NaN where the answer is a number"});
  // One coincidence is no pattern, and a threshold is the lowest that was seen.
  CHECK(headings({clue("known_factor:1/batch_size", {"from_size:frames,129,128"}),
                  clue("wrong_loss", {"from_size:frames,140,139"}),
                  clue("infinite_loss", {"from_size:frames,129,128", "only_weighted"})}) ==
        Set{"only past 128 frames"});
  // One mistake is one heading, on any op and whatever brings it out.
  CHECK(headings({clue("capped_loss", {"only_no_path"}), clue("capped_loss", {"only_large_loss"}, "tdt")}) ==
        Set{"only sequences with no path, or sequences with a large loss; the loss is capped, as by a finite stand-in "
            "for -inf"});
  CHECK(headings({clue("wrong_loss", {"any_input"}), clue("wrong_loss", {"only_one_frame"})}) ==
        Set{"the loss is wrong even on plain inputs, and no usual mistake was found"});
  CHECK(headings({clue("intermittent", {}), clue("only_with_layout:strided", {})}).size() == 1);
}

}  // namespace losscheck
