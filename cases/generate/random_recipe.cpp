#include <algorithm>
#include <cfloat>

#include "cases/generate/random.h"
#include "cases/generate/recipe.h"

namespace losscheck {
namespace {

Index edge_size(Random& random, Index least) {
  const double kind = random.uniform();
  if (kind < 0.3) return random.between(least, 3);
  if (kind < 0.75) return random.between(4, 20);
  if (kind < 0.97) return random.pick<Index>({16, 32, 32, 64, 128}) + random.between(-1, 1);
  return random.pick<Index>({256, 512, 1024}) + random.between(-1, 1);
}

Op random_op(Random& random) {
  std::vector<Op> weighted;
  for (const OpSpec& op : all_ops()) weighted.insert(weighted.end(), op.fuzz_weight, op.op);
  return random.pick(weighted);
}

Options random_options(Random& random, const OpSpec& op) {
  Options options;
  for (const std::string& name : op.options) {
    const OptionSpec& option = find_option(name);
    const bool required = std::ranges::count(op.required_options, name) > 0;
    if (required || random.chance(option.fuzz_chance)) set_option(options, name, random.pick(option.fuzz_values));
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

/// One axis grows by a random factor, until the problem is large.
void enlarge(Random& random, Recipe& recipe) {
  constexpr double large_cost = 1e6;
  constexpr Index longest_batch = 5000;
  constexpr Index longest = 70'000;
  const auto axis = random.pick<Index Sizes::*>({&Sizes::batch, &Sizes::frames, &Sizes::symbols, &Sizes::classes});
  const Index limit = axis == &Sizes::batch ? longest_batch : longest;
  Index& size = recipe.sizes.*axis;
  while (2 * size < limit && problem_cost(recipe.op, recipe.problem_sizes()) < large_cost)
    size += random.between(1, std::max<Index>(size, 1));
  recipe.sizes.classes =
      std::max(recipe.sizes.classes, spec(recipe.op).lattice.blank_count(recipe.problem_sizes()) + 1);
}

void add_structure(Random& random, Recipe& recipe) {
  constexpr double often = 0.4;
  constexpr double seldom = 0.15;
  if (random.chance(seldom)) recipe.logits = random.pick<Logits>({Logits::mismatched, Logits::silent});
  if (random.chance(often))
    recipe.alignment = random.pick<Alignment>({Alignment::loose, Alignment::early, Alignment::late});
  if (random.chance(seldom)) recipe.row_offset = 100;
  if (random.chance(seldom)) recipe.masks = random.pick<Masks>({Masks::patches, Masks::unused, Masks::forced});
  if (random.chance(often)) recipe.labels = random.pick<Labels>({Labels::seams, Labels::extremes});
  if (random.chance(often)) recipe.weights = random.pick<Weights>({Weights::zeros, Weights::scaled, Weights::equal});
  recipe.wandering = random.chance(seldom);
  if (spec(recipe.op).is_loss() && random.chance(seldom))
    recipe.flaw = random.pick<Flaw>({Flaw::nan, Flaw::stray_nan, Flaw::inf, Flaw::blocked, Flaw::starved});
}

}  // namespace

Recipe random_recipe(std::uint64_t seed) {
  constexpr std::uint32_t recipe_stream = 1000;
  constexpr double largest_cost = 3e5;
  constexpr double share_of_large = 0.02;
  Random random(seed, recipe_stream);
  Random more(seed, recipe_stream + 1);
  Recipe recipe;
  recipe.op = random_op(random);
  const OpSpec& op = spec(recipe.op);
  recipe.options = random_options(random, op);
  for (const ArraySpec& array : op.inputs) {
    if (array.fuzz_values.empty()) continue;
    const std::vector<double> values = random.pick(array.fuzz_values);
    recipe.given[array.name] = Tensor::of(Dtype::int32, {std::ssize(values)}, values);
  }
  const Index more_blanks = op.lattice.blank_count(recipe.problem_sizes()) - 1;
  Sizes& sizes = recipe.sizes;
  do {
    sizes.batch = random.chance(0.9) ? random.between(1, 4) : edge_size(random, 0);
    sizes.frames = edge_size(random, 0);
    sizes.symbols = random.chance(0.5) ? random.between(0, sizes.frames / 2) : edge_size(random, 0);
    sizes.classes = more_blanks + edge_size(random, sizes.symbols > 0 ? 2 : 1);
    sizes.width = random.chance(0.8) ? random.between(1, 5) : edge_size(random, 1);
  } while (problem_cost(recipe.op, recipe.problem_sizes()) > largest_cost);
  if (more.chance(share_of_large)) enlarge(more, recipe);

  recipe.options.blank =
      random.pick<Index>({more_blanks, sizes.classes - 1, random.between(more_blanks, sizes.classes - 1)});
  recipe.logits = random.pick<Logits>(
      {Logits::random, Logits::random, Logits::constant, Logits::peaked, Logits::trained, Logits::opposed});
  recipe.scale = random.pick<double>({1e-4, 0.1, 1, 1, 3, 30});
  recipe.margin = random.pick<double>({4, 10, 17, 45, 100, 800});
  recipe.offset = random.chance(0.2) ? random.pick<double>({5, -100, 1e4}) : 0;
  recipe.masked = random.chance(0.2) ? random.pick<double>({0.05, 0.5}) : 0;
  recipe.mask_value = random.pick<double>({recipe.mask_value, recipe.mask_value, -1e4, -1e9, -1e30, -FLT_MAX});
  recipe.labels = random.pick<Labels>({Labels::random, Labels::random, Labels::alternating, Labels::equal});
  recipe.weighted = random.chance(0.5);
  recipe.given[names::input_lengths] = edge_lengths(random, sizes.batch, sizes.frames);
  recipe.given[names::target_lengths] = edge_lengths(random, sizes.batch, sizes.symbols);
  add_structure(more, recipe);
  return recipe;
}

}  // namespace losscheck
