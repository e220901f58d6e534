#include <algorithm>

#include "cases/errors.h"
#include "cases/problem.h"

namespace losscheck {
namespace {

void validate_presence(const Problem& problem, const ArraySpec& array) {
  const auto found = problem.inputs.find(array.name);
  if (found == problem.inputs.end()) {
    if (array.optional) return;
    refuse(array.name, " is missing; ", spec(problem.op).name, " needs it, with shape ", to_string(array.axes));
  }
  const Tensor& tensor = found->second;
  if (tensor.shape().size() != array.axes.size()) {
    refuse(array.name, " has shape ", to_string(tensor.shape()), "; ", spec(problem.op).name, " expects ",
           to_string(array.axes));
  }
  if (is_integer(tensor.dtype()) != (array.role == Role::integer)) {
    refuse(array.name, " is ", facts(tensor.dtype()).name, "; expected ",
           array.role == Role::integer ? "integers" : "floating-point numbers");
  }
  if (std::ranges::max(tensor.shape()) > longest_axis) {
    refuse(array.name, " has shape ", to_string(tensor.shape()), "; the limit for one axis is ", longest_axis);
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

/// "1 to 499 (vocabulary 500, blank 0)"
std::string allowed_labels(const Blanks& blanks, Index classes) {
  const Index lowest = blanks.other_class(0);
  const Index highest = blanks.last == classes - 1 ? blanks.first() - 1 : classes - 1;
  std::string text = std::to_string(lowest) + " to " + std::to_string(highest);
  if (blanks.first() > 0 && blanks.last < classes - 1)
    text += blanks.count == 1 ? " without the blank" : " without the blanks";
  text += " (vocabulary " + std::to_string(classes);
  text += blanks.count == 1 ? ", blank " : ", blanks " + std::to_string(blanks.first()) + " to ";
  return text + std::to_string(blanks.last) + ")";
}

void validate_targets(const Problem& problem, const Sizes& sizes) {
  const Blanks blanks = problem.blanks();
  for (Index b = 0; b < sizes.batch; ++b) {
    const std::vector<Index> labels = problem.labels(b);
    for (Index u = 0; u < std::ssize(labels); ++u) {
      const Index label = labels[u];
      if (label >= 0 && label < sizes.classes && !blanks.contains(label)) continue;
      const char* article = label == blanks.last ? ", the blank" : ", a blank";
      refuse("targets[", b, ", ", u, "] is ", label, blanks.contains(label) ? article : "", "; expected ",
             allowed_labels(blanks, sizes.classes));
    }
  }
}

void validate_ranges(const Problem& problem, const Sizes& sizes) {
  const Tensor& ranges = problem[names::ranges];
  for (Index b = 0; b < sizes.batch; ++b) {
    const Index frames = problem.frames(b);
    for (Index flat = b * sizes.frames * sizes.width; flat < (b * sizes.frames + frames) * sizes.width; ++flat) {
      const Index position = ranges.integer(flat);
      const auto place = [&] { return names::ranges + to_string(unravel(flat, ranges.shape())); };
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
  for (const std::string& name : spec(op).required_options) {
    if (!find_option(name).is_changed_in(options)) refuse(name, " is missing or 0; expected 1 or more");
  }
}

void validate_arrays(const Problem& problem) {
  const OpSpec& op = spec(problem.op);
  for (const ArraySpec& array : op.inputs) validate_presence(problem, array);

  const Sizes sizes = problem.sizes();
  const std::string first = op.inputs.front().name + " has shape " + to_string(problem[op.inputs.front().name].shape());
  if (sizes.symbols < 0) refuse(first, "; the axis of U+1 positions cannot be empty");
  for (const ArraySpec& array : op.inputs) {
    if (!problem.inputs.contains(array.name) || problem[array.name].shape() == array.shape(sizes)) continue;
    refuse(array.name, " has shape ", to_string(problem[array.name].shape()), "; expected ", to_string(array.axes),
           " = ", to_string(array.shape(sizes)), ", since ", first);
  }
  if (const ArraySpec* array = op.input_with(Axis::durations); array != nullptr && sizes.durations == 0)
    refuse(array->name, " is empty; ", op.name, " needs at least one");
  if (problem.has_windows() && sizes.width == 0) refuse(first, "; the range width R cannot be 0");
  if (op.is_loss() && sizes.classes < 1) refuse(first, "; that leaves no class for the blank");
}

void validate_shapes(const Problem& problem) {
  validate_options(problem.op, problem.options);
  validate_arrays(problem);
  if (!spec(problem.op).is_loss()) return;
  const Blanks blanks = problem.blanks();
  const Index classes = problem.sizes().classes;
  if (blanks.first() >= 0 && blanks.last < classes) return;
  if (blanks.count > std::max<Index>(classes, 1))
    refuse("the vocabulary has ", classes, " classes, too few for the blank and ", blanks.count - 1, " more blanks");
  const std::string below =
      blanks.count == 1 ? "" : ", with " + std::to_string(blanks.count - 1) + " more blanks below it";
  refuse("blank is ", blanks.last, "; expected ", blanks.count - 1, " to ", classes - 1, " (vocabulary ", classes,
         below, ")");
}

bool is_valid(const Problem& problem) {
  try {
    validate(problem);
  } catch (const InputError&) {
    return false;
  }
  return true;
}

void validate(const Problem& problem) {
  validate_shapes(problem);
  const OpSpec& op = spec(problem.op);
  const Sizes sizes = problem.sizes();
  if (problem.has_lengths()) {
    validate_lengths(problem[names::input_lengths], names::input_lengths, sizes.frames, "frames");
    validate_lengths(problem[names::target_lengths], names::target_lengths, sizes.symbols, "symbols");
  }
  if (op.is_loss()) validate_targets(problem, sizes);
  if (problem.has_windows()) validate_ranges(problem, sizes);
  if (op.validate_values != nullptr) op.validate_values(problem);
}

}  // namespace losscheck
