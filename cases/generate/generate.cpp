#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "cases/errors.h"
#include "cases/generate/random.h"
#include "cases/generate/recipe.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

enum Stream : std::uint32_t {
  lengths_stream,
  labels_stream,
  alignment_stream,
  windows_stream,
  weights_stream,
  first_array_stream
};

/// Integers that the whole batch shares: as the recipe gives them, or the op's usual ones.
Tensor shared_integers(const Recipe& recipe, const ArraySpec& array) {
  if (recipe.given.contains(array.name)) return recipe.given.at(array.name);
  return Tensor::of(Dtype::int32, {std::ssize(array.usual_values)}, array.usual_values);
}

/// An input that is the gradient of one of the op's outputs, and as large.
bool is_upstream_array(const ArraySpec& input) { return input.role == Role::data && !input.gradient_of.empty(); }

class Generator {
 public:
  Generator(const Recipe& recipe, std::uint64_t seed, Dtype dtype)
      : recipe_(recipe),
        sizes_(recipe.problem_sizes()),
        seed_(seed),
        dtype_(dtype),
        problem_{recipe.op, recipe.options, {}} {}

  Problem run() {
    draw_lengths();
    draw_labels();
    if (recipe_.weighted) draw_weights();
    if (const ArraySpec* array = spec(recipe_.op).input_with(Axis::durations))
      drawn_[array->name] = shared_integers(recipe_, *array);
    for (const auto& [name, tensor] : recipe_.given) drawn_[name] = tensor;
    check_given();
    draw_alignments();
    if (!drawn_.contains(names::ranges)) draw_windows();

    std::uint32_t stream = first_array_stream;
    for (const ArraySpec& array : spec(recipe_.op).inputs) {
      if (drawn_.contains(array.name))
        problem_.inputs[array.name] = drawn_.at(array.name);
      else if (array.role == Role::data)
        problem_.inputs[array.name] = draw_rows(array, stream++);
    }
    validate(problem_);
    return with_dtype(problem_, dtype_);
  }

 private:
  [[nodiscard]] Index frames(Index b) const {
    return std::clamp<Index>(drawn_.at(names::input_lengths).integer(b), 0, sizes_.frames);
  }
  [[nodiscard]] Index symbols(Index b) const {
    return std::clamp<Index>(drawn_.at(names::target_lengths).integer(b), 0, sizes_.symbols);
  }
  [[nodiscard]] Index label(Index b, Index u) const {
    const bool has_label = u < symbols(b);
    return has_label
               ? std::clamp<Index>(drawn_.at(names::targets).integer(b * sizes_.symbols + u), 0, sizes_.classes - 1)
               : blank();
  }
  [[nodiscard]] Index blank() const { return std::clamp<Index>(recipe_.options.blank, 0, sizes_.classes - 1); }
  [[nodiscard]] Blanks blanks() const { return {blank(), spec(recipe_.op).lattice.blank_count(sizes_)}; }
  /// The planted alignment's position at the start of frame t.
  [[nodiscard]] Index position(Index b, Index t) const {
    return std::ranges::lower_bound(emissions_[b], t) - emissions_[b].begin();
  }

  void check_given() const {
    using enum Axis;
    const std::map<std::string, Axes> shaped{
        {names::targets, {batch, Axis::symbols}},
        {names::input_lengths, {batch}},
        {names::target_lengths, {batch}},
        {names::ranges, {batch, Axis::frames, width}},
        {"row", {spec(recipe_.op).softmax_groups() == 1 ? classes : classes_and_durations}},
        {names::am, {batch, Axis::frames, classes}},
        {names::lm, {batch, positions, classes}}};
    for (const auto& [name, axes] : shaped) {
      const Shape shape = shape_of(axes, sizes_);
      if (!recipe_.given.contains(name) || recipe_.given.at(name).shape() == shape) continue;
      refuse(name, " has shape ", to_string(recipe_.given.at(name).shape()), "; the case's sizes call for ",
             to_string(shape));
    }
    if (recipe_.given.contains(names::am) != recipe_.given.contains(names::lm))
      refuse("am and lm must be given together");
  }

  void draw_lengths() {
    Tensor frames(Dtype::int32, {sizes_.batch});
    Tensor symbols(Dtype::int32, {sizes_.batch});
    Random random(seed_, lengths_stream);
    const Index longest = random.between(0, sizes_.batch - 1);
    for (Index b = 0; b < sizes_.batch; ++b) {
      double frame_share = 1;
      double symbol_share = 1;
      if (recipe_.lengths == Lengths::ragged && b != longest) {
        frame_share = 0.4 + 0.6 * random.uniform();
        symbol_share = frame_share * random.uniform();
      } else if (recipe_.lengths == Lengths::speech && b != longest) {
        // Like read speech cut at pauses: most utterances near the cap, a tail of short ones, and a rate that varies.
        frame_share = random.chance(0.25) ? 0.1 + 0.6 * random.uniform() : 0.68 + 0.28 * random.uniform();
        symbol_share = std::clamp(frame_share * (0.9 + 0.12 * random.normal()), 0.0, 1.0);
      }
      frames.set(b, std::ceil(frame_share * static_cast<double>(sizes_.frames)));
      symbols.set(b, std::round(symbol_share * static_cast<double>(sizes_.symbols)));
    }
    drawn_[names::input_lengths] = frames;
    drawn_[names::target_lengths] = symbols;
  }

  void draw_labels() {
    Tensor targets(Dtype::int32, {sizes_.batch, sizes_.symbols});
    Random random(seed_, labels_stream);
    const Index choices = std::max<Index>(sizes_.classes - blanks().count, 1);
    for (Index i = 0; i < targets.size(); ++i) {
      Index choice = recipe_.labels == Labels::alternating ? i % sizes_.symbols % std::min<Index>(choices, 2) : 0;
      // The last class is where a loop that stops early shows.
      if (recipe_.labels == Labels::random) choice = random.chance(0.1) ? choices - 1 : random.between(0, choices - 1);
      targets.set(i, static_cast<double>(blanks().other_class(choice)));
    }
    drawn_[names::targets] = targets;
  }

  void draw_weights() {
    Tensor weights(Dtype::float64, {sizes_.batch});
    Random random(seed_, weights_stream);
    constexpr std::array signs{1, -1, 1, 0};
    for (Index b = 0; b < sizes_.batch; ++b) {
      const int sign = signs[b % signs.size()];
      if (sign != 0) weights.set(b, sign * (0.25 + 2 * random.uniform()));
    }
    drawn_[names::grad_loss] = weights;
  }

  /// Symbols come at an even pace, with jitter.
  void draw_alignments() {
    for (Index b = 0; b < sizes_.batch; ++b) {
      Random random(seed_, alignment_stream, b);
      std::vector<Index>& emissions = emissions_.emplace_back();
      for (Index u = 0; u < symbols(b); ++u) {
        const Index first = u * frames(b) / symbols(b);
        emissions.push_back(random.between(first, std::max(first, (u + 1) * frames(b) / symbols(b) - 2)));
      }
    }
  }

  /// Windows that hold the planted alignment wherever they are wide enough.
  void draw_windows() {
    if (sizes_.width == 0) return;
    std::vector<Index> starts;
    for (Index b = 0; b < sizes_.batch; ++b) {
      Random random(seed_, windows_stream, b);
      const Index last = std::max<Index>(symbols(b) + 1 - sizes_.width, 0);
      Index start = 0;
      for (Index t = 0; t < sizes_.frames; ++t) {
        const Index lowest = std::min(position(b, t + 1) - sizes_.width + 1, position(b, t));
        start = std::clamp(random.between(lowest, position(b, t)), start, last);
        starts.push_back(start);
      }
    }
    drawn_[names::ranges] = ranges_from_starts(starts, sizes_.batch, sizes_.frames, sizes_.width);
  }

  /// A row's place; -1 for an axis that its array lacks.
  struct Place {
    Index b;
    Index t;
    Index u;
  };

  [[nodiscard]] Place place_of(const ArraySpec& array, const Shape& shape, Index row) const {
    if (shape.size() == 3) {
      return array.axes[1] == Axis::frames ? Place{row / shape[1], row % shape[1], -1}
                                           : Place{row / shape[1], -1, row % shape[1]};
    }
    const Index frame = row / shape[2];
    const Index u = array.axes[2] == Axis::width ? drawn_.at(names::ranges).integer(row) : row % shape[2];
    return {frame / shape[1], frame % shape[1], std::clamp<Index>(u, 0, sizes_.symbols)};
  }

  /// The class that the planted alignment, or the way back to it, takes.
  [[nodiscard]] Index favoured_class(Place place) const {
    if (recipe_.logits == Logits::opposed)
      return place.t < 0 ? sizes_.classes - 1 : place.t % std::max<Index>(sizes_.classes - 1, 1);
    if (place.t < 0) return label(place.b, place.u);
    const Index u = place.u < 0 ? position(place.b, place.t) : place.u;
    return u < position(place.b, place.t + 1) ? label(place.b, u) : blank();
  }

  void fill_logits(Place place, Random& random, std::vector<double>& row) const {
    if (recipe_.given.contains(names::am)) {
      for (Index v = 0; v < sizes_.classes; ++v) {
        row[v] = recipe_.given.at(names::am).get((place.b * sizes_.frames + place.t) * sizes_.classes + v) +
                 recipe_.given.at(names::lm).get(
                     (place.b * (sizes_.symbols + 1) + std::max<Index>(place.u, 0)) * sizes_.classes + v);
      }
      return;
    }
    const bool shaped = recipe_.given.contains("row") && place.t >= 0;
    if (shaped) recipe_.given.at("row").read(0, row);
    for (double& value : row) {
      value = (shaped ? value : 0) + recipe_.offset +
              (recipe_.logits == Logits::constant ? 0 : recipe_.scale * random.normal());
    }
    const Index favoured = favoured_class(place);
    if (recipe_.logits == Logits::peaked || recipe_.logits == Logits::opposed) row[favoured] += recipe_.margin;
    if (recipe_.logits == Logits::trained) {
      const Index peak = random.chance(0.1) ? random.between(0, sizes_.classes - 1) : favoured;
      row[peak] += recipe_.margin * (0.3 + random.uniform());
    }
    if (recipe_.masked <= 0) return;
    for (Index v = 0; v < sizes_.classes; ++v) {
      if (random.chance(recipe_.masked) && v != favoured && v != blank()) row[v] = recipe_.mask_value;
    }
  }

  /// A bump around the planted alignment, with noise.
  void fill_occupancies(Place place, Random& random, std::vector<double>& row) const {
    for (Index u = 0; u < std::ssize(row); ++u) {
      const auto distance = static_cast<double>(u - position(place.b, place.t));
      const double bump = recipe_.logits == Logits::random ? 1 : 1 / (1 + distance * distance);
      const bool inside = place.t < frames(place.b) && u < std::ssize(row) - (sizes_.symbols - symbols(place.b));
      row[u] = 0;
      if (inside) row[u] = recipe_.logits == Logits::constant ? 0.25 : bump * random.uniform();
    }
  }

  [[nodiscard]] Tensor draw_rows(const ArraySpec& array, std::uint32_t stream) const {
    const Shape shape = array.shape(sizes_);
    Tensor tensor(dtype_, shape);
    const Index rows = shape.back() == 0 ? 0 : tensor.size() / shape.back();
    tbb::parallel_for(tbb::blocked_range<Index>(0, rows, 256), [&](const auto& range) {
      std::vector<double> values(shape.back());
      for (Index row = range.begin(); row < range.end(); ++row) {
        Random random(seed_, stream, row);
        const Place place = place_of(array, shape, row);
        if (array.axes.back() == Axis::positions || array.axes.back() == Axis::symbols)
          fill_occupancies(place, random, values);
        else if (is_upstream_array(array))
          std::ranges::generate(values, [&] { return random.normal(); });
        else
          fill_logits(place, random, values);
        tensor.write(row * shape.back(), values);
      }
    });
    return tensor;
  }

  const Recipe& recipe_;
  Sizes sizes_;
  std::uint64_t seed_;
  Dtype dtype_;
  Problem problem_;
  Arrays drawn_;
  std::vector<std::vector<Index>> emissions_;  ///< The frame of each symbol in the planted alignment.
};

}  // namespace

bool Recipe::is_seeded() const {
  const bool fixed_values =
      (logits == Logits::constant && masked == 0) || given.contains(names::am) || given.contains(names::logits);
  const bool fixed_labels = labels != Labels::random || given.contains(names::targets) || sizes.symbols == 0;
  const bool fixed_windows =
      !spec(op).takes(names::ranges) || given.contains(names::ranges) || sizes.width > sizes.symbols;
  return !fixed_values || !fixed_labels || !fixed_windows || lengths != Lengths::full || weighted ||
         std::ranges::any_of(spec(op).inputs, is_upstream_array);
}

Sizes Recipe::problem_sizes() const {
  Sizes result = sizes;
  result.width = spec(op).takes(names::ranges) ? std::min(sizes.width, sizes.symbols + 1) : 0;
  const ArraySpec* durations = spec(op).input_with(Axis::durations);
  result.durations = durations == nullptr ? 0 : shared_integers(*this, *durations).size();
  return result;
}

Problem generate(const Recipe& recipe, std::uint64_t seed, Dtype dtype) { return Generator(recipe, seed, dtype).run(); }

double problem_cost(Op op, const Sizes& sizes) {
  const auto count = [&](const Axes& axes) {
    double product = 1;
    for (const Index size : shape_of(axes, sizes)) product *= static_cast<double>(size);
    return product;
  };
  constexpr double cell_cost = 8;
  const double cells = count({Axis::batch, Axis::node_frames, Axis::positions});
  double cost = cell_cost * cells * static_cast<double>(1 + sizes.durations);
  if (spec(op).extra_cost != nullptr) cost += spec(op).extra_cost(sizes);
  for (const ArraySpec& array : spec(op).inputs) cost += count(array.axes);
  return cost;
}

}  // namespace losscheck
