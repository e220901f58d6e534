#include "cases/generate/sequences.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cases/generate/pace.h"
#include "cases/generate/random.h"

namespace losscheck {
namespace {

/// The largest power of two below `size`, and at least 1.
Index power_below(Index size) {
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(std::max<Index>(size - 1, 1))));
}

/// Labels that differ by `wrap` are equal in any narrower integer, and one that far from the blank turns into it.
std::vector<Index> extreme_labels(const Blanks& blanks, Index highest) {
  const Index wrap = power_below(highest + 1);
  std::vector<Index> labels{highest, highest - wrap,  blanks.last + wrap, blanks.last - wrap, 0,
                            wrap,    blanks.last + 1, blanks.first() - 1, wrap - 1,           wrap / 2};
  std::erase_if(labels, [&](Index label) { return label < 0 || label > highest || blanks.contains(label); });
  return labels;
}

Tensor draw_labels(const Recipe& recipe, const Sizes& sizes, std::uint64_t seed) {
  constexpr Index labels_per_warp = 16;  // CTC has two states for each.
  const Blanks blanks{std::clamp<Index>(recipe.options.blank, 0, sizes.classes - 1),
                      spec(recipe.op).lattice.blank_count(sizes)};
  // Even a long target must then leave a class to mask.
  const Index withheld = recipe.masks == Masks::unused ? 1 : 0;
  const Index choices = std::max<Index>(sizes.classes - blanks.count - withheld, 1);
  const std::vector<Index> extremes = extreme_labels(blanks, blanks.other_class(choices - 1));
  Tensor targets(Dtype::int32, {sizes.batch, sizes.symbols});
  Random random(seed, labels_stream);
  Index choice = 0;
  for (Index i = 0; i < targets.size(); ++i) {
    const Index u = i % sizes.symbols;
    if (recipe.labels == Labels::alternating) choice = u % std::min<Index>(choices, 2);
    // The last class is where a loop that stops early shows.
    if (recipe.labels == Labels::random) choice = random.chance(0.1) ? choices - 1 : random.between(0, choices - 1);
    if (recipe.labels == Labels::seams) {
      const bool is_seam = u > 0 && (u % labels_per_warp == 0 || u == 1 || u == sizes.symbols - 1);
      if (!is_seam) choice = (choice + random.between(1, choices - 1)) % choices;
    }
    const bool is_extreme = recipe.labels == Labels::extremes;
    targets.set(i, static_cast<double>(is_extreme ? extremes[i % std::ssize(extremes)] : blanks.other_class(choice)));
  }
  return targets;
}

double draw_weight(Weights kind, Index b, Random& random) {
  constexpr std::array signs{1, -1, 1, 0};
  constexpr std::array nonzero{1, -1, 1};
  constexpr std::array zeros{1, 0, -1};
  constexpr std::array scales{256.0, 1.0, -1.0 / 256};
  constexpr double common_weight = 0.375;
  double factor = 0;
  switch (kind) {
    case Weights::signs: factor = signs[b % signs.size()]; break;
    case Weights::nonzero: factor = nonzero[b % nonzero.size()]; break;
    case Weights::zeros: factor = zeros[b % zeros.size()]; break;
    case Weights::scaled: factor = scales[b % scales.size()]; break;
    case Weights::equal: return common_weight;
  }
  return factor == 0 ? 0 : factor * (0.25 + 2 * random.uniform());
}

Tensor draw_weights(const Recipe& recipe, std::uint64_t seed) {
  Tensor weights(Dtype::float64, {recipe.sizes.batch});
  Random random(seed, weights_stream);
  for (Index b = 0; b < weights.size(); ++b) weights.set(b, draw_weight(recipe.weights, b, random));
  return weights;
}

struct Extent {
  Index frames;
  Index symbols;
};

class LengthDrawer {
 public:
  LengthDrawer(const Recipe& recipe, Tensor targets, std::uint64_t seed)
      : recipe_(recipe),
        sizes_(recipe.sizes),
        pace_(recipe),
        targets_(std::move(targets)),
        random_(seed, lengths_stream),
        longest_(random_.between(0, sizes_.batch - 1)) {}

  /// Call it for each sequence in turn.
  Extent draw(Index b) {
    constexpr Index period = 6;
    Extent extent = wanted(b);
    if (recipe_.lengths >= Lengths::uneven && spec(recipe_.op).is_loss()) extent = with_a_path(b, extent);
    if (recipe_.frameless && b % period == 3) extent.frames = 0;
    if (recipe_.frameless && b % period == 4) extent = {0, 0};
    return {std::clamp<Index>(extent.frames, 0, sizes_.frames), std::clamp<Index>(extent.symbols, 0, sizes_.symbols)};
  }

 private:
  [[nodiscard]] Extent whole() const { return {sizes_.frames, sizes_.symbols}; }
  [[nodiscard]] Extent of_shares(double frames, double symbols) const {
    return {static_cast<Index>(std::ceil(frames * static_cast<double>(sizes_.frames))),
            static_cast<Index>(std::round(symbols * static_cast<double>(sizes_.symbols)))};
  }
  /// From 1 at rank 0, down to a third at the last.
  [[nodiscard]] double falling_share(Index rank) const {
    return 1 - 2 * static_cast<double>(rank) / (3 * static_cast<double>(std::max<Index>(sizes_.batch - 1, 1)));
  }

  [[nodiscard]] Index fewest_frames(Index b, Index symbols) const {
    std::vector<Index> labels(std::clamp<Index>(symbols, 0, sizes_.symbols));
    for (Index u = 0; u < std::ssize(labels); ++u) labels[u] = targets_.integer(b * sizes_.symbols + u);
    return pace_.fewest_frames(labels);
  }

  [[nodiscard]] Extent with_a_path(Index b, Extent extent) const {
    constexpr Index cuts = 8;
    while (extent.symbols > 0 && fewest_frames(b, extent.symbols) > sizes_.frames)
      extent.symbols -= 1 + extent.symbols / cuts;
    return {std::max(extent.frames, fewest_frames(b, extent.symbols)), extent.symbols};
  }

  Extent ragged() {
    const double frame_share = 0.4 + 0.6 * random_.uniform();
    return of_shares(frame_share, frame_share * random_.uniform());
  }

  /// Like read speech cut at pauses: most utterances near the cap, a tail of short ones, and a rate that varies.
  Extent speech() {
    const double frame_share = random_.chance(0.25) ? 0.1 + 0.6 * random_.uniform() : 0.68 + 0.28 * random_.uniform();
    return of_shares(frame_share, std::clamp(frame_share * (0.9 + 0.12 * random_.normal()), 0.0, 1.0));
  }

  Extent uneven() {
    const Index frames = random_.between((sizes_.frames + 1) / 2, sizes_.frames);
    const Index symbols = random_.between((sizes_.symbols + 1) / 2, sizes_.symbols);
    return {frames, symbols};
  }

  [[nodiscard]] Extent crossed(Index b) const {
    const Extent extent = of_shares(falling_share(b), falling_share(sizes_.batch - 1 - b));
    return {std::min(extent.frames, sizes_.frames - 1), std::min(extent.symbols, sizes_.symbols - 1)};
  }

  Extent tight(Index b) {
    constexpr Index period = 3;
    const Index symbols = b < period ? sizes_.symbols : uneven().symbols;
    return {fewest_frames(b, symbols) + (b % period == 0 ? 1 : 0), symbols};
  }

  [[nodiscard]] Extent edge(Index b) const {
    const std::array<Extent, 6> edges{
        {{sizes_.frames, 0}, {sizes_.frames - 1, sizes_.symbols - 1}, whole(), {1, 1}, {1, 0}, {sizes_.frames / 2, 1}}};
    return edges[b % edges.size()];
  }

  /// Ranks 1 and 2 have one more than the largest power of two, and just that many, in frames and in positions. Each
  /// later pair has half of that, down to a warp.
  Extent at_threshold(Index rank) {
    constexpr Index warp = 32;
    constexpr Index most_halvings = 32;
    const Index halvings = std::min((rank - 1) / 2, most_halvings);
    const Index frames = power_below(sizes_.frames) >> halvings;
    const Index positions = power_below(sizes_.symbols) >> halvings;
    Extent extent = uneven();
    if (frames >= warp) extent.frames = frames + rank % 2;
    if (positions >= warp) extent.symbols = positions + rank % 2 - 1;
    return extent;
  }

  Extent wanted(Index b) {
    const Index from_end = sizes_.batch - 1 - b;
    switch (recipe_.lengths) {
      case Lengths::full: break;
      case Lengths::ragged: return b == longest_ ? whole() : ragged();
      case Lengths::speech: return b == longest_ ? whole() : speech();
      case Lengths::uneven: return b == longest_ ? whole() : uneven();
      case Lengths::descending: return of_shares(falling_share(b), falling_share(b));
      case Lengths::ascending: return of_shares(falling_share(from_end), falling_share(from_end));
      case Lengths::crossed: return crossed(b);
      case Lengths::tight: return b == 0 ? whole() : tight(b);
      case Lengths::edges: return edge(b);
      case Lengths::thresholds: return from_end == 0 ? whole() : at_threshold(from_end);
    }
    return whole();
  }

  const Recipe& recipe_;
  Sizes sizes_;
  Pace pace_;
  Tensor targets_;
  Random random_;
  Index longest_;
};

}  // namespace

Tensor shared_integers(const Recipe& recipe, const ArraySpec& array) {
  if (recipe.given.contains(array.name)) return recipe.given.at(array.name);
  return Tensor::of(Dtype::int32, {std::ssize(array.usual_values)}, array.usual_values);
}

Arrays draw_sequences(const Recipe& recipe, std::uint64_t seed) {
  const Sizes sizes = recipe.problem_sizes();
  Arrays drawn = recipe.given;
  drawn.try_emplace(names::targets, draw_labels(recipe, sizes, seed));
  if (recipe.weighted) drawn.try_emplace(names::grad_loss, draw_weights(recipe, seed));
  if (const ArraySpec* array = spec(recipe.op).input_with(Axis::durations))
    drawn[array->name] = shared_integers(recipe, *array);

  Tensor frames(Dtype::int32, {sizes.batch});
  Tensor symbols(Dtype::int32, {sizes.batch});
  LengthDrawer lengths(recipe, drawn.at(names::targets), seed);
  for (Index b = 0; b < sizes.batch; ++b) {
    const Extent extent = lengths.draw(b);
    frames.set(b, static_cast<double>(extent.frames));
    symbols.set(b, static_cast<double>(extent.symbols));
  }
  drawn.try_emplace(names::input_lengths, frames);
  drawn.try_emplace(names::target_lengths, symbols);
  return drawn;
}

}  // namespace losscheck
