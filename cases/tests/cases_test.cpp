#include <catch.h>

#include <cmath>

#include "cases/errors.h"
#include "cases/files/document.h"
#include "cases/generate/catalogue.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

Problem small_pruned() {
  return {Op::rnnt_pruned,
          {},
          {{"logits", Tensor::of(Dtype::float32, {2, 2, 2, 3}, std::vector<double>(24, 1))},
           {"ranges", ranges_from_starts({0, 1, 1, 1}, 2, 2, 2)},
           {"targets", Tensor::of(Dtype::int32, {2, 2}, {1, 2, 2, -7})},
           {"input_lengths", Tensor::of(Dtype::int32, {2}, {2, 1})},
           {"target_lengths", Tensor::of(Dtype::int32, {2}, {2, 1})}}};
}

std::string complaint(const Problem& problem) {
  try {
    validate(problem);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

}  // namespace

TEST_CASE("validation names the field, the index and the value") {
  CHECK(complaint(small_pruned()).empty());
  const auto [name, index, value, message] = GENERATE(table<std::string, Index, double, std::string>({
      {"targets", 1, 3, "targets[0, 1] is 3; expected 1 to 2 (vocabulary 3, blank 0)"},
      {"targets", 2, 0, "targets[1, 0] is 0, the blank; expected 1 to 2 (vocabulary 3, blank 0)"},
      {"input_lengths", 1, 3, "input_lengths[1] is 3; expected 0 to 2 (the arrays hold 2 frames)"},
      {"target_lengths", 0, -1, "target_lengths[0] is -1; expected 0 to 2 (the arrays hold 2 symbols)"},
      {"ranges", 3, 3, "ranges[0, 1, 1] is 3; expected 0 to 2 (the padded number of symbols)"},
      {"ranges", 1, 2, "ranges[0, 0, 1] is 2; expected 1 (a frame's positions are consecutive)"},
      {"ranges", 7, 99, ""},
  }));
  Problem problem = small_pruned();
  problem.inputs.at(name).set(index, value);
  CHECK(complaint(problem) == message);
}

TEST_CASE("big blanks need room below the blank, take a frame or more, and are no labels") {
  const auto with = [](Index blank, const std::vector<double>& durations, double label) {
    return complaint({Op::rnnt_multi_blank,
                      {.blank = blank},
                      {{"logits", Tensor(Dtype::float32, {1, 1, 2, 5})},
                       {"big_blank_durations", Tensor::of(Dtype::int32, {std::ssize(durations)}, durations)},
                       {"targets", Tensor::of(Dtype::int32, {1, 1}, {label})},
                       {"input_lengths", Tensor::of(Dtype::int32, {1}, {1})},
                       {"target_lengths", Tensor::of(Dtype::int32, {1}, {1})}}});
  };
  CHECK(with(4, {3, 1, 3}, 0).empty());
  CHECK(with(2, {2, 4}, 3).empty());
  CHECK(with(4, {2, 4}, 2) == "targets[0, 0] is 2, a blank; expected 0 to 1 (vocabulary 5, blanks 2 to 4)");
  CHECK(with(1, {2, 4}, 3) == "blank is 1; expected 2 to 4 (vocabulary 5, with 2 more blanks below it)");
  CHECK(with(4, {2, 0}, 0) == "big_blank_durations[1] is 0; expected 1 to 1000000000 frames");
  CHECK(with(4, {}, 0) == "big_blank_durations is empty; rnnt_multi_blank needs at least one");
}

TEST_CASE("options without a meaning are refused by name") {
  CHECK_THROWS_WITH(validate_options(Op::ctc, {.hat = true}), "hat is 1, but hat has no meaning for ctc");
  CHECK_THROWS_WITH(validate_options(Op::rnnt, {.delay_penalty = -0.5}),
                    "delay_penalty is -0.5; it cannot be negative");
  CHECK_THROWS_AS(validate_options(Op::rnnt, {.normalize = false, .hat = true}), InputError);
  CHECK_THROWS_AS(validate_options(Op::rnnt_simple, {.lm_only_scale = 0.6, .am_only_scale = 0.5}), InputError);
  Options options;
  set_option(options, "clamp", Index{-1});
  CHECK(changed_options(options).empty());
}

TEST_CASE("padding is the rows past a sequence's frames or, in a window, past its symbols") {
  const Problem problem = with_padding_values(small_pruned(), -5, -9);
  std::vector<double> expected(24, 1);
  std::fill(expected.begin() + 15, expected.end(), -5);
  CHECK(problem["logits"].values() == expected);
  CHECK(problem["targets"].values() == std::vector<double>{1, 2, 2, -9});
}

TEST_CASE("an empty array has no padding") {
  Problem problem = small_pruned();
  problem.inputs["targets"] = Tensor(Dtype::int32, {2, 0});
  problem.inputs["target_lengths"] = Tensor::of(Dtype::int32, {2}, {0, 0});
  int runs = 0;
  for_each_padding(problem, *spec(problem.op).find("symbol_occupancy"),
                   [&](Index /*first*/, Index /*count*/) { ++runs; });
  CHECK(runs == 0);
}

TEST_CASE("half precision rounds to nearest even, and integers saturate") {
  CHECK(Tensor::of(Dtype::bfloat16, {3}, {1 + 0x1p-8, 1 + 0x3p-8, -0x1p-130}).values() ==
        std::vector{1.0, 1 + 0x1p-6, -0x1p-130});
  CHECK(Tensor::of(Dtype::float16, {2}, {2049, 65520}).values() == std::vector{2048.0, HUGE_VAL});
  CHECK(Tensor::of(Dtype::int64, {2}, {0x1p40, -0x1p40}).as(Dtype::int32).values() == std::vector{0x1p31 - 1, -0x1p31});
}

TEST_CASE("a seed fixes a problem, and only seeded recipes depend on it") {
  for (const Case& entry : load_catalogue()) {
    const Recipe& recipe = entry.recipe;
    if (problem_cost(recipe.op, recipe.problem_sizes()) > 1e4 || entry.family == "every_triple") continue;
    CAPTURE(entry.name);
    const auto bits = [&](std::uint64_t seed) { return fingerprint(generate(recipe, seed, Dtype::float64).inputs); };
    CHECK(bits(5) == bits(5));
    if (!recipe.is_seeded()) CHECK(bits(5) == bits(6));
  }
  const Recipe ragged = match_cases(load_catalogue(), {"ragged/ctc/blank=0"}).front().recipe;
  CHECK_FALSE(generate(ragged, 5, Dtype::float32)["logits"].same_bits(generate(ragged, 6, Dtype::float32)["logits"]));
}

TEST_CASE("trimming and regrowing a random problem keeps its valid part") {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Problem problem = generate(random_recipe(seed), seed, Dtype::float32);
    if (!problem.keeps(Law::independent_sequences) || problem.op == Op::prune_gather) continue;
    const Problem small = trimmed(problem);
    CHECK(complaint(small).empty());
    Arrays regrown =
        with_padding_values(with_padded_sizes(small, problem.sizes().frames, problem.sizes().symbols), 0, 0).inputs;
    Arrays original = with_padding_values(problem, 0, 0).inputs;
    regrown.erase("ranges");
    original.erase("ranges");
    CHECK(fingerprint(regrown) == fingerprint(original));
  }
}

TEST_CASE("the quick suite crosses the usual ceilings with ragged lengths, and the stress suite the large ones") {
  Sizes quick;
  Sizes stress;
  for (const Case& entry : load_catalogue()) {
    const Sizes& sizes = entry.recipe.sizes;
    const bool is_ragged_quick = entry.suite == Suite::quick && entry.recipe.lengths == Lengths::ragged;
    if (!is_ragged_quick && entry.suite != Suite::stress) continue;
    Sizes& largest = is_ragged_quick ? quick : stress;
    for (const auto axis : {&Sizes::batch, &Sizes::frames, &Sizes::symbols, &Sizes::classes})
      largest.*axis = std::max(largest.*axis, sizes.*axis);
  }
  CHECK(std::min({quick.batch, quick.frames, quick.symbols, quick.classes}) > 1024);
  CHECK(stress.batch > 65535);
  CHECK(stress.frames >= 50000);
}

}  // namespace losscheck
