#include <cfloat>

#include "cases/random.h"
#include "cases/recipe.h"

namespace losscheck {
namespace {

Index edge_size(Random& random, Index least) {
  const double kind = random.uniform();
  if (kind < 0.3) return random.between(least, 3);
  if (kind < 0.75) return random.between(4, 20);
  if (kind < 0.97) return random.pick<Index>({16, 32, 32, 64, 128}) + random.between(-1, 1);
  return random.pick<Index>({256, 512, 1024}) + random.between(-1, 1);
}

Options random_options(Random& random, Op op) {
  const std::map<std::string, std::vector<Scalar>> choices{
      {"zero_infinity", {Index{1}}},
      {"normalize", {Index{0}}},
      {"rnnt_type", {"modified", "constrained"}},
      {"delay_penalty", {0.001, 0.05, 1.5}},
      {"fastemit_lambda", {0.001, 0.5}},
      {"clamp", {0.01, 0.4}},
      {"hat", {Index{1}}},
      {"lm_only_scale", {0.1, 0.25, 0.5}},
      {"am_only_scale", {0.1, 0.5}},
      {"sigma", {0.02, 1.0}},
      {"range_width", {Index{1}, Index{2}, Index{3}, Index{5}, Index{40}}},
  };
  Options options;
  for (const std::string& name : spec(op).options) {
    const bool required = op == Op::prune_ranges && name == "range_width";
    if (required || random.chance(name == "rnnt_type" ? 0.6 : 0.25))
      set_option(options, name, random.pick(choices.at(name)));
  }
  options.hat = options.hat && options.normalize;
  return options;
}

Tensor edge_lengths(Random& random, Index batch, Index padded) {
  Tensor lengths(Dtype::int32, {batch});
  for (Index b = 0; b < batch; ++b) {
    const Index length =
        random.pick<Index>({0, 1, padded, padded, padded, random.between(0, padded), random.between(0, padded)});
    lengths.set(b, static_cast<double>(std::min(length, padded)));
  }
  return lengths;
}

}  // namespace

Recipe random_recipe(std::uint64_t seed) {
  constexpr std::uint32_t recipe_stream = 1000;
  constexpr double largest_cost = 3e5;
  Random random(seed, recipe_stream);
  Recipe recipe;
  recipe.op = random.pick<Op>({Op::ctc, Op::ctc, Op::rnnt, Op::rnnt, Op::rnnt_simple, Op::rnnt_simple, Op::rnnt_pruned,
                               Op::rnnt_pruned, Op::tdt, Op::prune_ranges, Op::prune_gather});
  recipe.options = random_options(random, recipe.op);
  if (recipe.op == Op::tdt) {
    const auto durations =
        random.pick<std::vector<double>>({{0, 1, 2, 3, 4}, {1}, {0}, {0, 1}, {1, 2}, {0, 2, 7}, {3, 50}});
    recipe.given["durations"] = Tensor::of(Dtype::int32, {std::ssize(durations)}, durations);
  }
  Sizes& sizes = recipe.sizes;
  do {
    sizes.batch = random.chance(0.9) ? random.between(1, 4) : edge_size(random, 0);
    sizes.frames = edge_size(random, 0);
    sizes.symbols = random.chance(0.5) ? random.between(0, sizes.frames / 2) : edge_size(random, 0);
    sizes.classes = edge_size(random, sizes.symbols > 0 ? 2 : 1);
    sizes.width = random.chance(0.8) ? random.between(1, 5) : edge_size(random, 1);
  } while (problem_cost(recipe.op, recipe.problem_sizes()) > largest_cost);

  recipe.options.blank = random.pick<Index>({0, sizes.classes - 1, random.between(0, sizes.classes - 1)});
  recipe.logits = random.pick<Logits>(
      {Logits::random, Logits::random, Logits::constant, Logits::peaked, Logits::trained, Logits::opposed});
  recipe.scale = random.pick<double>({1e-4, 0.1, 1, 1, 3, 30});
  recipe.margin = random.pick<double>({4, 10, 17, 45, 100, 800});
  recipe.offset = random.chance(0.2) ? random.pick<double>({5, -100, 1e4}) : 0;
  recipe.masked = random.chance(0.2) ? random.pick<double>({0.05, 0.5}) : 0;
  recipe.mask_value = random.pick<double>({recipe.mask_value, recipe.mask_value, -1e4, -1e9, -1e30, -FLT_MAX});
  recipe.labels = random.pick<Labels>({Labels::random, Labels::random, Labels::alternating, Labels::equal});
  recipe.weighted = random.chance(0.5);
  recipe.given["input_lengths"] = edge_lengths(random, sizes.batch, sizes.frames);
  recipe.given["target_lengths"] = edge_lengths(random, sizes.batch, sizes.symbols);
  return recipe;
}

}  // namespace losscheck
