#include "harness/diagnosis/edits.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cases/generate/random.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

/// The first element of an input's padding that is not 0, or else 0.
double padding_value(const Problem& problem, const ArraySpec& array) {
  double value = 0;
  for_each_padding(problem, array, [&](Index first, Index /*count*/) {
    if (value == 0) value = problem[array.name].get(first);
  });
  return value;
}

/// How many entries along an axis are a sequence's own.
Index own_size(Axis axis, OwnLengths lengths, Index padded) {
  if (axis == Axis::frames) return lengths.frames;
  if (axis == Axis::symbols) return lengths.symbols;
  return axis == Axis::positions ? lengths.symbols + 1 : padded;
}

/// An array in `sizes`, in which each sequence repeats its own entries along each axis. One that has none gets noise.
Tensor repeated(const Problem& problem, const ArraySpec& array, const Sizes& sizes) {
  const Tensor& old = problem[array.name];
  const Shape shape = array.shape(sizes);
  const Shape strides = dense_strides(old.shape());
  const std::vector<double> before = old.values();
  std::vector<double> values(element_count(shape));
  Random random(0);
  Shape place(shape.size());
  Shape own(shape.size());
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (i % (std::ssize(values) / shape[0]) == 0) {
      const OwnLengths lengths{problem.frames(place[0]), problem.symbols(place[0])};
      for (std::size_t axis = 0; axis < own.size(); ++axis)
        own[axis] = own_size(array.axes[axis], lengths, old.shape()[axis]);
    }
    Index source = 0;
    for (std::size_t axis = 0; axis < own.size() && source >= 0; ++axis)
      source = own[axis] == 0 ? -1 : source + place[axis] % own[axis] * strides[axis];
    values[i] = source < 0 ? random.uniform() : before[source];
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      place[axis] = (place[axis] + 1) % shape[axis];
      if (place[axis] != 0) break;
    }
  }
  return Tensor::of(old.dtype(), shape, values);
}

/// Each sequence's labels, and then each next class in turn.
Tensor continued_labels(const Problem& problem, const Sizes& sizes) {
  const Blanks blanks = problem.blanks();
  const Index choices = std::max<Index>(sizes.classes - blanks.count, 1);
  Tensor targets(problem[names::targets].dtype(), {sizes.batch, sizes.symbols});
  for (Index b = 0; b < sizes.batch; ++b) {
    std::vector<Index> labels = problem.labels(b);
    while (std::ssize(labels) < sizes.symbols) {
      const Index last = labels.empty() ? 0 : labels.back();
      const Index rank = last > blanks.last ? last - blanks.count : last;
      labels.push_back(blanks.other_class((rank + 1) % choices));
    }
    for (Index u = 0; u < sizes.symbols; ++u) targets.set(b * sizes.symbols + u, static_cast<double>(labels[u]));
  }
  return targets;
}

/// The problem in `sizes`, with these lengths. Its padding holds what the old one's did.
Problem rebuilt(const Problem& problem, const Sizes& sizes, const std::vector<OwnLengths>& lengths) {
  // A window's rows past the last position are padding, and may become real.
  const Problem source = problem.has_windows() ? with_padding_values(problem, 0, 0) : problem;
  Problem result = problem;
  for (const ArraySpec& array : spec(problem.op).inputs) {
    if (array.role == Role::data) result.inputs[array.name] = repeated(source, array, sizes);
  }
  if (problem.inputs.contains(names::targets)) result.inputs[names::targets] = continued_labels(problem, sizes);
  if (problem.has_lengths()) {
    for (const auto& [name, length] :
         {std::pair(names::input_lengths, &OwnLengths::frames), {names::target_lengths, &OwnLengths::symbols}}) {
      Tensor& tensor = result.inputs[name] = problem[name].clone();
      for (Index b = 0; b < sizes.batch; ++b) tensor.set(b, static_cast<double>(lengths[b].*length));
    }
  }
  if (problem.has_windows()) result.inputs[names::ranges] = even_windows(result, sizes);
  for (const ArraySpec& array : spec(problem.op).inputs) {
    const bool is_padded = array.role == Role::data || array.name == names::targets;
    if (!is_padded || problem.is_shared(array)) continue;
    const double value = padding_value(problem, array);
    for_each_padding(result, array,
                     [&](Index first, Index count) { result.inputs.at(array.name).fill(first, count, value); });
  }
  return result;
}

std::vector<OwnLengths> lengths_of(const Problem& problem) {
  std::vector<OwnLengths> lengths;
  for (Index b = 0, batch = problem.sizes().batch; b < batch; ++b)
    lengths.push_back({problem.frames(b), problem.symbols(b)});
  return lengths;
}

/// A length that is 0, 1, full or short of full stays so.
Index in_proportion(Index length, Index from, Index to) {
  if (length == from) return to;
  if (length <= 1) return std::min(length, to);
  return std::min(std::max<Index>(length * to / from, 2), std::max<Index>(to - 1, 1));
}

/// Keeps the first so many durations, and what belongs to them.
Problem with_durations(Problem problem, Index count) {
  const ArraySpec& array = *spec(problem.op).input_with(Axis::durations);
  Sizes sizes = problem.sizes();
  std::vector<double> durations = problem[array.name].values();
  while (std::ssize(durations) < count) durations.push_back(durations.back() + 1);
  durations.resize(count);
  sizes.durations = count;
  const Tensor kept = Tensor::of(problem[array.name].dtype(), {count}, durations);
  problem.inputs = resize(problem.op, problem.inputs, sizes);
  problem.inputs[array.name] = kept;
  return problem;
}

}  // namespace

std::vector<Index> span_of(Index first, Index count) {
  std::vector<Index> indices(count);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

Tensor even_windows(const Problem& problem, const Sizes& sizes) {
  std::vector<Index> starts;
  for (Index b = 0; b < sizes.batch; ++b) {
    const Index last = std::max<Index>(problem.symbols(b) + 1 - sizes.width, 0);
    const Index steps = std::max<Index>(problem.frames(b) - 1, 1);
    for (Index t = 0; t < sizes.frames; ++t) starts.push_back(std::min(last, t * last / steps));
  }
  return ranges_from_starts(starts, sizes.batch, sizes.frames, sizes.width);
}

Problem with_lengths(const Problem& problem, const std::function<OwnLengths(OwnLengths)>& change,
                     OwnLengths least_padded) {
  Sizes sizes = problem.sizes();
  sizes.frames = least_padded.frames;
  sizes.symbols = least_padded.symbols;
  std::vector<OwnLengths> lengths = lengths_of(problem);
  for (OwnLengths& own : lengths) {
    own = change(own);
    sizes.frames = std::max(sizes.frames, own.frames);
    sizes.symbols = std::max(sizes.symbols, own.symbols);
  }
  const bool has_full_width = sizes.width == problem.sizes().symbols + 1;
  sizes.width = has_full_width ? sizes.symbols + 1 : std::min(sizes.width, sizes.symbols + 1);
  return rebuilt(problem, sizes, lengths);
}

Problem with_lengths(const Problem& problem, const std::function<OwnLengths(OwnLengths)>& change) {
  return with_lengths(problem, change, {problem.sizes().frames, problem.sizes().symbols});
}

Problem with_class_order(Problem problem, const std::vector<Index>& order) {
  constexpr double below_its_model = 0.5;
  Sizes sizes = problem.sizes();
  const Index old_classes = std::exchange(sizes.classes, std::ssize(order));
  const Index blank_count = problem.blanks().count;
  std::vector<Index> renamed(old_classes, -1);
  for (Index v = 0; v < sizes.classes; ++v) {
    if (order[v] >= 0) renamed[order[v]] = v;
  }
  for (const ArraySpec& array : spec(problem.op).inputs) {
    if (array.role != Role::data) continue;
    const Tensor old = problem[array.name];
    Tensor& tensor = problem.inputs[array.name] = Tensor(old.dtype(), array.shape(sizes));
    std::vector<double> before(old.shape().back());
    std::vector<double> row(tensor.shape().back());
    for (Index r = 0, rows = old.size() / std::ssize(before); r < rows; ++r) {
      old.read(r * std::ssize(before), before);
      for (Index v = 0; v < sizes.classes; ++v)
        row[v] = order[v] >= 0 ? before[order[v]] : before[v % old_classes] - below_its_model;
      std::copy(before.begin() + old_classes, before.end(), row.begin() + sizes.classes);
      tensor.write(r * std::ssize(row), row);
    }
  }
  if (!problem.inputs.contains(names::targets)) return problem;
  problem.options.blank = renamed[problem.options.blank];
  const Blanks blanks{problem.options.blank, blank_count};
  Tensor& targets = problem.inputs[names::targets] = problem[names::targets].clone();
  for (Index i = 0; i < targets.size(); ++i) {
    const Index label = targets.integer(i);
    if (label < 0 || label >= old_classes) continue;
    const Index wrapped = blanks.other_class(label % std::max<Index>(sizes.classes - blank_count, 1));
    targets.set(i, static_cast<double>(renamed[label] >= 0 ? renamed[label] : wrapped));
  }
  return problem;
}

Problem with_classes(const Problem& problem, Index classes) {
  const Sizes sizes = problem.sizes();
  const Blanks blanks = problem.blanks();
  if (classes >= sizes.classes) {
    std::vector<Index> order = span_of(0, sizes.classes);
    const bool is_blank_last = blanks.last == sizes.classes - 1 && blanks.first() > 0;
    order.insert(is_blank_last ? order.begin() + blanks.first() : order.end(), classes - sizes.classes, -1);
    return with_class_order(problem, order);
  }
  std::vector<Index> kept;
  std::vector<bool> is_kept(sizes.classes);
  const auto keep = [&](Index v) {
    if (!is_kept[v]) kept.push_back(v);
    is_kept[v] = true;
  };
  std::ranges::for_each(span_of(blanks.first(), blanks.count), keep);
  if (problem.inputs.contains(names::targets)) {
    for (Index b = 0; b < sizes.batch; ++b) std::ranges::for_each(problem.labels(b), keep);
  }
  std::ranges::for_each(span_of(0, sizes.classes), keep);
  kept.resize(std::max(classes, blanks.count));
  std::ranges::sort(kept);
  return with_class_order(problem, kept);
}

Index size_along(const Problem& problem, Axis axis) { return shape_of({axis}, problem.sizes())[0]; }

Problem with_size(const Problem& problem, Axis axis, Index size) {
  Sizes sizes = problem.sizes();
  if (axis == Axis::classes) return with_classes(problem, size);
  if (axis == Axis::durations) return with_durations(problem, size);
  if (axis == Axis::batch) {
    std::vector<Index> sequences = span_of(0, size);
    for (Index& b : sequences) b %= sizes.batch;
    return select_sequences(problem, sequences);
  }
  if (axis == Axis::width) {
    sizes.width = size;
    return rebuilt(problem, sizes, lengths_of(problem));
  }
  const OwnLengths padded{axis == Axis::frames ? size : sizes.frames, axis == Axis::symbols ? size : sizes.symbols};
  const auto scaled = [&](OwnLengths own) {
    return OwnLengths{in_proportion(own.frames, sizes.frames, padded.frames),
                      in_proportion(own.symbols, sizes.symbols, padded.symbols)};
  };
  return with_lengths(problem, scaled, padded);
}

void for_each_row(const Problem& problem, const std::function<void(Index, std::span<const double>)>& visit) {
  for (const ArraySpec& array : spec(problem.op).inputs) {
    if (array.role != Role::data) continue;
    const Tensor& tensor = problem[array.name];
    const std::vector<bool> is_padding = padding_mask(problem, array);
    std::vector<double> row(tensor.shape().back());
    for (Index first = 0, size = tensor.size(); first < size; first += std::ssize(row)) {
      if (is_padding[first]) continue;
      tensor.read(first, row);
      visit(first / (size / tensor.shape()[0]), row);
    }
  }
}

Problem with_values(Problem problem, const std::function<void(std::span<double>)>& change) {
  for (const ArraySpec& array : spec(problem.op).inputs) {
    if (array.role != Role::data) continue;
    const std::vector<bool> is_padding = padding_mask(problem, array);
    Tensor& tensor = problem.inputs[array.name] = problem[array.name].clone();
    std::vector<double> row(tensor.shape().back());
    for (Index first = 0, size = tensor.size(); first < size; first += std::ssize(row)) {
      if (is_padding[first]) continue;
      tensor.read(first, row);
      change(row);
      tensor.write(first, row);
    }
  }
  return problem;
}

Problem with_noise(const Problem& problem, double kept, double size) {
  Random random(1);
  return with_values(problem, [&](std::span<double> row) {
    for (double& value : row) {
      if (std::isfinite(value)) value = kept * value + size * random.normal();
    }
  });
}

}  // namespace losscheck
