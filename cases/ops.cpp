#include "cases/ops.h"

#include <algorithm>

#include "cases/errors.h"

namespace losscheck {
namespace {

struct AxisFacts {
  const char* letter;
  Index size;
};

AxisFacts facts_of(Axis axis, const Sizes& sizes) {
  switch (axis) {
    case Axis::batch: return {"B", sizes.batch};
    case Axis::frames: return {"T", sizes.frames};
    case Axis::node_frames: return {"T+1", sizes.frames + 1};
    case Axis::symbols: return {"U", sizes.symbols};
    case Axis::positions: return {"U+1", sizes.symbols + 1};
    case Axis::states: return {"2U+1", 2 * sizes.symbols + 1};
    case Axis::width: return {"R", sizes.width};
    case Axis::classes: return {"V", sizes.classes};
    case Axis::durations: return {"D", sizes.durations};
    case Axis::classes_and_durations: return {"V+D", sizes.classes + sizes.durations};
  }
  return {"?", 0};
}

}  // namespace

Shape shape_of(const Axes& axes, const Sizes& sizes) {
  Shape shape;
  shape.reserve(axes.size());
  for (const Axis axis : axes) shape.push_back(facts_of(axis, sizes).size);
  return shape;
}

std::string to_string(const Axes& axes) {
  std::string letters;
  for (const Axis axis : axes) {
    if (!letters.empty()) letters += ", ";
    letters += facts_of(axis, {}).letter;
  }
  return "[" + letters + "]";
}

Dtype ArraySpec::dtype(Dtype real) const {
  if (role == Role::integer) return Dtype::int32;
  return role == Role::data || role == Role::gradient || role == Role::copy ? real : working_dtype(real);
}

bool ArraySpec::has(Axis axis) const { return std::ranges::count(axes, axis) > 0; }

const ArraySpec* OpSpec::find(const std::string& array) const {
  for (const auto* side : {&inputs, &outputs}) {
    for (const ArraySpec& candidate : *side) {
      if (candidate.name == array) return &candidate;
    }
  }
  return nullptr;
}

const ArraySpec* OpSpec::input_with(Axis axis) const {
  const auto found = std::ranges::find_if(inputs, [&](const ArraySpec& array) { return array.has(axis); });
  return found == inputs.end() ? nullptr : &*found;
}

bool OpSpec::takes(const std::string& input) const { return std::ranges::count(inputs, input, &ArraySpec::name) > 0; }

const ArraySpec& OpSpec::main_gradient() const {
  return *std::ranges::find(outputs, inputs.front().name, &ArraySpec::gradient_of);
}

Op parse_op(const std::string& name) {
  std::vector<std::string> known;
  for (const OpSpec& op : all_ops()) {
    if (op.name == name) return op.op;
    known.push_back(op.name);
  }
  refuse_unknown("op", name, known);
}

}  // namespace losscheck
