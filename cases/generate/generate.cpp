#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "cases/errors.h"
#include "cases/generate/pace.h"
#include "cases/generate/random.h"
#include "cases/generate/sequences.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

/// An input that is the gradient of one of the op's outputs, and as large.
bool is_upstream_array(const ArraySpec& input) { return input.role == Role::data && !input.gradient_of.empty(); }

class Generator {
 public:
  Generator(const Recipe& recipe, std::uint64_t seed, Dtype dtype)
      : recipe_(recipe),
        sizes_(recipe.problem_sizes()),
        pace_(recipe),
        seed_(seed ^ recipe.salt),
        dtype_(dtype),
        problem_{recipe.op, recipe.options, {}} {}

  Problem run() {
    check_given();
    drawn_ = draw_sequences(recipe_, seed_);
    if (recipe_.flaw == Flaw::starved) starve();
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

  [[nodiscard]] std::vector<Index> labels(Index b) const {
    std::vector<Index> all(symbols(b));
    for (Index u = 0; u < std::ssize(all); ++u) all[u] = label(b, u);
    return all;
  }
  [[nodiscard]] Index flawed_sequence() const { return std::min<Index>(1, sizes_.batch - 1); }

  void starve() {
    if (sizes_.batch == 0) return;
    const Index too_few = std::min(pace_.fewest_frames(labels(flawed_sequence())) - 1, sizes_.frames);
    if (too_few < 1) {
      flaw_ = Flaw::blocked;
      return;
    }
    Tensor& lengths = drawn_.at(names::input_lengths);
    lengths = lengths.clone();
    lengths.set(flawed_sequence(), static_cast<double>(too_few));
  }

  /// Symbols come at an even pace, with jitter.
  [[nodiscard]] std::vector<Index> even_emissions(Index b, Random& random) const {
    std::vector<Index> emissions;
    for (Index u = 0; u < symbols(b); ++u) {
      const Index first = u * frames(b) / symbols(b);
      emissions.push_back(random.between(first, std::max(first, (u + 1) * frames(b) / symbols(b) - 2)));
    }
    return emissions;
  }

  /// Each symbol comes as soon as it can, after a share of the frames that the target can spare.
  [[nodiscard]] std::vector<Index> delayed_emissions(Index b, Random& random) const {
    const std::vector<Index> target = labels(b);
    const Index spare = std::max<Index>(frames(b) - pace_.fewest_frames(target), 0);
    std::vector<Index> delays(target.size(), recipe_.alignment == Alignment::late ? spare : 0);
    if (recipe_.alignment == Alignment::loose) std::ranges::generate(delays, [&] { return random.between(0, spare); });
    std::ranges::sort(delays);
    std::vector<Index> emissions = pace_.earliest_frames(target);
    for (std::size_t u = 0; u < emissions.size(); ++u) emissions[u] += delays[u];
    return emissions;
  }

  void draw_alignments() {
    for (Index b = 0; b < sizes_.batch; ++b) {
      Random random(seed_, alignment_stream, b);
      emissions_.push_back(recipe_.alignment == Alignment::even ? even_emissions(b, random)
                                                                : delayed_emissions(b, random));
      std::vector<Index>& used = used_labels_.emplace_back(labels(b));
      std::ranges::sort(used);
    }
  }

  /// Windows that hold the planted alignment wherever they are wide enough.
  void draw_windows() {
    if (sizes_.width == 0) return;
    std::vector<Index> starts;
    for (Index b = 0; b < sizes_.batch; ++b) {
      Random random(seed_, windows_stream, b);
      const Index reach = recipe_.wandering ? sizes_.symbols : symbols(b);
      const Index last = std::max<Index>(reach + 1 - sizes_.width, 0);
      Index start = 0;
      for (Index t = 0; t < sizes_.frames; ++t) {
        const Index lowest = std::min(position(b, t + 1) - sizes_.width + 1, position(b, t));
        start = std::clamp(random.between(lowest, position(b, t)), recipe_.wandering ? 0 : start, last);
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

  /// The next class that is no blank, counted round the vocabulary.
  [[nodiscard]] Index next_label(Index from) const {
    const Index next = (from + 1) % sizes_.classes;
    return blanks().contains(next) ? (blank() + 1) % sizes_.classes : next;
  }
  /// A label that no pattern masks and no flaw blocks, since a softmax of nothing but -inf has no meaning.
  [[nodiscard]] Index spare_label(Index b) const {
    const std::vector<Index>& used = used_labels_[b];
    if (used.empty() || used.front() == used.back()) return next_label(label(b, 0));
    return label(b, 0) == used.front() ? used.back() : used.front();
  }

  void add_peak(Place place, Random& random, std::vector<double>& row) const {
    const Index favoured = favoured_class(place);
    switch (recipe_.logits) {
      case Logits::random:
      case Logits::constant: break;
      case Logits::peaked:
      case Logits::opposed: row[favoured] += recipe_.margin; break;
      case Logits::trained: {
        const Index peak = random.chance(0.1) ? random.between(0, sizes_.classes - 1) : favoured;
        row[peak] += recipe_.margin * (0.3 + random.uniform());
        break;
      }
      case Logits::mismatched: row[favoured == blank() ? favoured : next_label(favoured)] += recipe_.margin; break;
      case Logits::silent:
        row[blank()] += recipe_.margin;
        if (favoured != blank()) row[favoured] += recipe_.margin / 2;
        break;
    }
  }

  /// Whether the planted alignment, or the way back to it, may take class v of this row.
  [[nodiscard]] bool is_on_alignment(Place place, Index v) const {
    if (place.t < 0) return v == blank() || v == label(place.b, place.u);
    const Index end = position(place.b, place.t + 1);
    if (place.u >= 0) return v == (place.u < end ? label(place.b, place.u) : blank());
    // The row serves every position of its frame.
    const Index start = position(place.b, place.t);
    for (Index u = start; u < end; ++u) {
      if (v == label(place.b, u)) return true;
    }
    return v == blank() && (start == end || spec(recipe_.op).lattice.has_row_per_node);
  }

  [[nodiscard]] bool is_in_mask_pattern(Place place, Index v) const {
    constexpr Index period = 3;
    const Index step = place.t < 0 ? place.u : place.t;
    const Index patch_width = std::max<Index>(sizes_.classes / 4, 1);
    switch (recipe_.masks) {
      case Masks::patches: return v != blank() && (v / patch_width + step / 2 + place.b) % period == 0;
      case Masks::unused: return v != blank() && !std::ranges::binary_search(used_labels_[place.b], v);
      case Masks::forced: return place.t >= 0 && (place.t + place.b) % period == 0;
      case Masks::scattered: break;
    }
    return false;
  }

  void add_masks(Place place, Random& random, std::vector<double>& row) const {
    if (recipe_.masks != Masks::scattered) {
      const Index spare = spare_label(place.b);
      for (Index v = 0; v < sizes_.classes; ++v) {
        if (v != spare && is_in_mask_pattern(place, v) && !is_on_alignment(place, v)) row[v] = recipe_.mask_value;
      }
    }
    if (recipe_.masked <= 0) return;
    const Index favoured = favoured_class(place);
    for (Index v = 0; v < sizes_.classes; ++v) {
      if (random.chance(recipe_.masked) && v != favoured && v != blank()) row[v] = recipe_.mask_value;
    }
  }

  /// The first input; but a stray NaN goes into the last one that is the sequence's own.
  [[nodiscard]] const ArraySpec& flawed_input() const {
    const std::vector<ArraySpec>& inputs = spec(recipe_.op).inputs;
    if (flaw_ != Flaw::stray_nan) return inputs.front();
    return *std::find_if(inputs.rbegin(), inputs.rend(), [&](const ArraySpec& array) {
      return array.role == Role::data && !is_upstream_array(array) && !problem_.is_shared(array);
    });
  }

  void block(Index b, std::vector<double>& row) const {
    const bool has_spare_label = sizes_.classes > blanks().count + 1;
    if (!has_spare_label) return;
    if (symbols(b) > 0) {
      row[label(b, 0)] = -HUGE_VAL;
      return;
    }
    for (Index v = std::max<Index>(blanks().first(), 0); v <= blank(); ++v) row[v] = -HUGE_VAL;
  }

  void add_flaw(const ArraySpec& array, Place place, std::vector<double>& row) const {
    const Index b = place.b;
    if (flaw_ == Flaw::none || b != flawed_sequence() || &array != &flawed_input() || frames(b) == 0) return;
    if (flaw_ == Flaw::blocked) return block(b, row);
    const Index t = flaw_ == Flaw::stray_nan ? frames(b) - 1 : frames(b) / 2;
    const Index u = position(b, t);
    if ((place.t >= 0 && place.t != t) || (place.u >= 0 && place.u != u)) return;
    const Index taken = u < position(b, t + 1) ? label(b, u) : blank();
    const Index stray = std::ssize(row) > sizes_.classes ? sizes_.classes : next_label(taken);
    if (flaw_ == Flaw::nan) row[taken] = std::nan("");
    if (flaw_ == Flaw::inf) row[taken] = HUGE_VAL;
    if (flaw_ == Flaw::stray_nan) row[stray] = std::nan("");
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
    if (recipe_.row_offset != 0) {
      const double own_offset = recipe_.row_offset * (2 * random.uniform() - 1);
      // A second softmax in the row is shifted the other way.
      for (Index v = 0; v < std::ssize(row); ++v) row[v] += v < sizes_.classes ? own_offset : -own_offset;
    }
    add_peak(place, random, row);
    add_masks(place, random, row);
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
        if (array.axes.back() != Axis::positions) add_flaw(array, place, values);
        tensor.write(row * shape.back(), values);
      }
    });
    return tensor;
  }

  const Recipe& recipe_;
  Sizes sizes_;
  Pace pace_;
  std::uint64_t seed_;
  Dtype dtype_;
  Problem problem_;
  Arrays drawn_;
  std::vector<std::vector<Index>> emissions_;    ///< The frame of each symbol in the planted alignment.
  std::vector<std::vector<Index>> used_labels_;  ///< Each sequence's labels, sorted.
  Flaw flaw_ = recipe_.flaw;
};

}  // namespace

bool Recipe::is_seeded() const {
  const bool follows_alignment = masks != Masks::scattered || flaw != Flaw::none;
  const bool is_constant = logits == Logits::constant && masked == 0 && row_offset == 0 && !follows_alignment;
  const bool fixed_values = is_constant || given.contains(names::am) || given.contains(names::logits);
  const bool draws_labels = labels == Labels::random || labels == Labels::seams;
  const bool fixed_labels = !draws_labels || given.contains(names::targets) || sizes.symbols == 0;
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
