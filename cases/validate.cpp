#include <algorithm>

#include "cases/errors.h"
#include "cases/problem.h"

namespace losscheck {
namespace {

constexpr Index largest_axis = 1'000'000'000;

std::string describe_axes(const std::string& axes) {
  std::string text;
  for (const char axis : axes) {
    text += text.empty() ? "" : ", ";
    text += axis == 'P' ? "U+1" : axis == 'W' ? "V+D" : std::string(1, axis);
  }
  return "[" + text + "]";
}

void validate_presence(const Problem& problem, const ArraySpec& array) {
  const auto found = problem.inputs.find(array.name);
  if (found == problem.inputs.end()) {
    if (array.optional) return;
    refuse(array.name, " is missing; ", spec(problem.op).name, " needs it, with shape ", describe_axes(array.axes));
  }
  const Tensor& tensor = found->second;
  if (tensor.shape().size() != array.axes.size()) {
    refuse(array.name, " has shape ", to_string(tensor.shape()), "; ", spec(problem.op).name, " expects ",
           describe_axes(array.axes));
  }
  if (is_integer(tensor.dtype()) != (array.role == Role::integer)) {
    refuse(array.name, " is ", facts(tensor.dtype()).name, "; expected ",
           array.role == Role::integer ? "integers" : "floating-point numbers");
  }
  if (std::ranges::max(tensor.shape()) > largest_axis) {
    refuse(array.name, " has shape ", to_string(tensor.shape()), "; the limit for one axis is ", largest_axis);
  }
}

void validate_lengths(const Tensor& lengths, const char* name, Index limit, const char* unit) {
  for (Index b = 0; b < lengths.size(); ++b) {
    const Index length = lengths.integer(b);
    if (length < 0 || length > limit) {
      refuse(name, "[", b, "] is ", length, "; expected 0 to ", limit, " (the arrays hold ", limit, " ", unit, ")");
    }
  }
}

void validate_targets(const Problem& problem, const Sizes& sizes) {
  const Index blank = problem.options.blank;
  for (Index b = 0; b < sizes.batch; ++b) {
    const std::vector<Index> labels = problem.labels(b);
    for (Index u = 0; u < std::ssize(labels); ++u) {
      if (labels[u] >= 0 && labels[u] < sizes.classes && labels[u] != blank) continue;
      const Index last = sizes.classes - 1;
      refuse("targets[", b, ", ", u, "] is ", labels[u], labels[u] == blank ? ", the blank" : "", "; expected ",
             blank == 0 ? 1 : 0, " to ", blank == last ? last - 1 : last,
             blank > 0 && blank < last ? " without the blank" : "", " (vocabulary ", sizes.classes, ", blank ", blank,
             ")");
    }
  }
}

void validate_ranges(const Problem& problem, const Sizes& sizes) {
  const Tensor& ranges = problem["ranges"];
  for (Index b = 0; b < sizes.batch; ++b) {
    const Index frames = problem.frames(b);
    for (Index flat = b * sizes.frames * sizes.width; flat < (b * sizes.frames + frames) * sizes.width; ++flat) {
      const Index position = ranges.integer(flat);
      const auto place = [&] { return "ranges" + to_string(unravel(flat, ranges.shape())); };
      if (position < 0 || position > sizes.symbols) {
        refuse(place(), " is ", position, "; expected 0 to ", sizes.symbols, " (the padded number of symbols)");
      }
      if (flat % sizes.width > 0 && position != ranges.integer(flat - 1) + 1) {
        refuse(place(), " is ", position, "; expected ", ranges.integer(flat - 1) + 1,
               " (a frame's positions are consecutive)");
      }
    }
  }
}

void validate_durations(const Tensor& durations) {
  for (Index i = 0; i < durations.size(); ++i) {
    const Index lowest = i == 0 ? 0 : durations.integer(i - 1) + 1;
    if (durations.integer(i) < lowest || durations.integer(i) > largest_axis) {
      refuse("durations[", i, "] is ", durations.integer(i), "; expected ", lowest, " to ", largest_axis,
             " (durations are distinct and ascending)");
    }
  }
}

}  // namespace

void validate_options(Op op, const Options& options) {
  for (const auto& [name, value] : changed_options(options)) {
    if (std::ranges::count(spec(op).options, name) == 0) {
      refuse(name, " is ", to_string(value), ", but ", name, " has no meaning for ", spec(op).name);
    }
    if (to_string(value).starts_with('-')) refuse(name, " is ", to_string(value), "; it cannot be negative");
  }
  if (options.hat && !options.normalize) refuse("hat is 1 and normalize is 0, but hat is a way to normalise");
  if (options.lm_only_scale + options.am_only_scale > 1) {
    refuse("lm_only_scale is ", options.lm_only_scale, " and am_only_scale is ", options.am_only_scale,
           "; their sum cannot exceed 1");
  }
  if (op == Op::prune_ranges && options.range_width == 0) refuse("range_width is missing or 0; expected 1 or more");
}

void validate_shapes(const Problem& problem) {
  const OpSpec& op = spec(problem.op);
  validate_options(problem.op, problem.options);
  for (const ArraySpec& array : op.inputs) validate_presence(problem, array);

  const Sizes sizes = problem.sizes();
  const std::string first = op.inputs.front().name + " has shape " + to_string(problem[op.inputs.front().name].shape());
  if (sizes.symbols < 0) refuse(first, "; the axis of U+1 positions cannot be empty");
  for (const ArraySpec& array : op.inputs) {
    if (!problem.inputs.contains(array.name) || problem[array.name].shape() == array.shape(sizes)) continue;
    refuse(array.name, " has shape ", to_string(problem[array.name].shape()), "; expected ", describe_axes(array.axes),
           " = ", to_string(array.shape(sizes)), ", since ", first);
  }
  if (problem.op == Op::tdt && sizes.durations == 0) refuse("durations is empty; tdt needs at least one");
  if (problem.inputs.contains("ranges") && sizes.width == 0) refuse(first, "; the range width R cannot be 0");
  if (!op.is_loss()) return;
  if (sizes.classes < 1) refuse(first, "; that leaves no class for the blank");
  if (problem.options.blank < 0 || problem.options.blank >= sizes.classes) {
    refuse("blank is ", problem.options.blank, "; expected 0 to ", sizes.classes - 1, " (vocabulary ", sizes.classes,
           ")");
  }
}

void validate(const Problem& problem) {
  validate_shapes(problem);
  const Sizes sizes = problem.sizes();
  if (problem.op != Op::prune_gather) {
    validate_lengths(problem["input_lengths"], "input_lengths", sizes.frames, "frames");
    validate_lengths(problem["target_lengths"], "target_lengths", sizes.symbols, "symbols");
  }
  if (spec(problem.op).is_loss()) validate_targets(problem, sizes);
  if (problem.inputs.contains("ranges")) validate_ranges(problem, sizes);
  if (problem.op == Op::tdt) validate_durations(problem["durations"]);
}

}  // namespace losscheck
