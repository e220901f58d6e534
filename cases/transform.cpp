#include "cases/transform.h"

#include <algorithm>
#include <cmath>

namespace losscheck {
namespace {

/// The number of valid entries along a symbol axis, in one frame.
Index valid_positions(const Problem& problem, Axis axis, Index sequence, Index frame) {
  const Index symbols = problem.symbols(sequence);
  if (axis == Axis::symbols) return symbols;
  if (axis == Axis::states) return 2 * symbols + 1;
  return std::max<Index>(symbols + 1 - (axis == Axis::width ? problem.window_start(sequence, frame) : 0), 0);
}

Sizes tight_sizes(const Problem& problem) {
  Sizes sizes = problem.sizes();
  sizes.frames = 0;
  sizes.symbols = problem.has_windows() ? sizes.width - 1 : 0;
  for (Index b = 0; b < sizes.batch; ++b) {
    const Index length = problem.frames(b);
    sizes.frames = std::max(sizes.frames, length);
    sizes.symbols = std::max(sizes.symbols, problem.symbols(b));
    if (!problem.has_windows()) continue;
    for (Index t = 0; t < length; ++t)
      sizes.symbols = std::max(sizes.symbols, problem.window_start(b, t) + sizes.width - 1);
  }
  return sizes;
}

/// The flat indices of an input's elements in `region` that are NaN or infinite.
std::vector<Index> non_finite_elements(const Problem& problem, const ArraySpec& array, Region region) {
  constexpr Index chunk_size = 4096;
  std::vector<Index> found;
  if (array.role != Role::data) return found;
  const Tensor& tensor = problem[array.name];
  std::vector<double> chunk;
  for (Index first = 0, size = tensor.size(); first < size; first += chunk_size) {
    chunk.resize(std::min(chunk_size, size - first));
    tensor.read(first, chunk);
    for (Index i = 0; i < std::ssize(chunk); ++i) {
      if (!std::isfinite(chunk[i])) found.push_back(first + i);
    }
  }
  if (found.empty()) return found;
  const std::vector<bool> is_padding = padding_mask(problem, array);
  std::erase_if(found, [&](Index at) { return is_padding[at] != (region == Region::padding); });
  return found;
}

}  // namespace

Problem with_dtype(Problem problem, Dtype dtype) {
  for (auto& [name, tensor] : problem.inputs) tensor = tensor.as(spec(problem.op).find(name)->dtype(dtype));
  return problem;
}

Arrays select_sequences(Op op, const Arrays& arrays, const std::vector<Index>& sequences) {
  Arrays selected = arrays;
  for (auto& [name, tensor] : selected) {
    if (!spec(op).find(name)->has(Axis::batch)) continue;
    Shape shape = tensor.shape();
    shape[0] = std::ssize(sequences);
    Tensor rows(tensor.dtype(), shape);
    const Index bytes = dense_strides(shape)[0] * facts(tensor.dtype()).bytes;
    for (Index b = 0; b < shape[0]; ++b)
      std::copy_n(tensor.data() + sequences[b] * bytes, bytes, rows.data() + b * bytes);
    tensor = rows;
  }
  return selected;
}

Problem select_sequences(Problem problem, const std::vector<Index>& sequences) {
  problem.inputs = select_sequences(problem.op, problem.inputs, sequences);
  return problem;
}

Arrays resize(Op op, const Arrays& arrays, const Sizes& sizes) {
  Arrays resized = arrays;
  for (auto& [name, tensor] : resized) {
    const Shape shape = spec(op).find(name)->shape(sizes);
    if (shape == tensor.shape()) continue;
    Shape shared = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) shared[axis] = std::min(shape[axis], tensor.shape()[axis]);
    Tensor result(tensor.dtype(), shape);
    copy_strided(shared, facts(tensor.dtype()).bytes, tensor.data(), dense_strides(tensor.shape()), result.data(),
                 dense_strides(shape));
    tensor = result;
  }
  return resized;
}

Problem with_padded_sizes(Problem problem, Index frames, Index symbols) {
  Sizes sizes = problem.sizes();
  const Index old_frames = sizes.frames;
  std::vector<Index> starts;
  if (problem.has_windows()) {
    for (Index b = 0; b < sizes.batch; ++b) {
      const Index valid = std::min(problem.frames(b), old_frames);
      // Padded frames repeat the last window, so that they are valid ranges too.
      for (Index t = 0; t < frames; ++t)
        starts.push_back(valid == 0 ? 0 : problem.window_start(b, std::min(t, valid - 1)));
    }
  }
  sizes.frames = frames;
  sizes.symbols = symbols;
  problem.inputs = resize(problem.op, problem.inputs, sizes);
  if (problem.has_windows()) {
    problem.inputs[names::ranges] = ranges_from_starts(starts, sizes.batch, frames, sizes.width);
  }
  return problem;
}

Problem trimmed(const Problem& problem) {
  const Sizes sizes = tight_sizes(problem);
  return with_padded_sizes(problem, sizes.frames, sizes.symbols);
}

bool has_spare_padding(const Problem& problem) {
  if (!problem.has_lengths() || !problem.keeps(Law::independent_sequences)) return false;
  const Sizes tight = tight_sizes(problem);
  return tight.frames < problem.sizes().frames || tight.symbols < problem.sizes().symbols;
}

void for_each_padding(const Problem& problem, const ArraySpec& array, const std::function<void(Index, Index)>& visit) {
  const Axes& axes = array.axes;
  if (axes.size() < 2 || !problem.has_lengths() || array.name == names::ranges) return;
  const Shape shape = array.shape(problem.sizes());
  if (std::ranges::count(shape, 0) > 0) return;
  const Shape strides = dense_strides(shape);
  const auto visit_tail = [&](Index base, std::size_t axis, Index valid) {
    if (valid < shape[axis]) visit(base + valid * strides[axis], (shape[axis] - valid) * strides[axis]);
  };
  for (Index b = 0; b < shape[0]; ++b) {
    if (axes[1] != Axis::frames && axes[1] != Axis::node_frames) {
      visit_tail(b * strides[0], 1, valid_positions(problem, axes[1], b, 0));
      continue;
    }
    const Index frames = problem.frames(b) + (axes[1] == Axis::node_frames ? 1 : 0);
    if (axes[2] != Axis::classes) {
      for (Index t = 0; t < frames; ++t)
        visit_tail(b * strides[0] + t * strides[1], 2, valid_positions(problem, axes[2], b, t));
    }
    visit_tail(b * strides[0], 1, frames);
  }
}

std::vector<bool> padding_mask(const Problem& problem, const ArraySpec& array) {
  std::vector<bool> mask(element_count(array.shape(problem.sizes())));
  for_each_padding(problem, array, [&](Index first, Index count) { std::fill_n(mask.begin() + first, count, true); });
  return mask;
}

Problem with_padding_values(Problem problem, double real, Index label) {
  for (const ArraySpec& array : spec(problem.op).inputs) {
    if (problem.is_shared(array) || !problem.inputs.contains(array.name)) continue;
    Tensor tensor = problem[array.name].clone();
    const double value = array.role == Role::integer ? static_cast<double>(label) : real;
    for_each_padding(problem, array, [&](Index first, Index count) { tensor.fill(first, count, value); });
    problem.inputs[array.name] = tensor;
  }
  return problem;
}

bool has_non_finite(const Problem& problem, Region region) {
  return std::ranges::any_of(spec(problem.op).inputs, [&](const ArraySpec& array) {
    return !non_finite_elements(problem, array, region).empty();
  });
}

Problem with_finite_values(Problem problem, Region region) {
  constexpr double finite_mask = -1e4;
  for (const ArraySpec& array : spec(problem.op).inputs) {
    const std::vector<Index> elements = non_finite_elements(problem, array, region);
    if (elements.empty()) continue;
    Tensor& tensor = problem.inputs[array.name] = problem[array.name].clone();
    for (const Index at : elements) tensor.set(at, tensor.get(at) < 0 ? finite_mask : 0);
  }
  return problem;
}

Tensor ranges_from_starts(const std::vector<Index>& starts, Index batch, Index frames, Index width) {
  Tensor ranges(Dtype::int32, {batch, frames, width});
  Index flat = 0;
  for (const Index start : starts) {
    for (Index r = 0; r < width; ++r) ranges.set(flat++, static_cast<double>(start + r));
  }
  return ranges;
}

}  // namespace losscheck
