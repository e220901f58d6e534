#pragma once

#include <string>
#include <vector>

#include "cases/array_names.h"
#include "cases/options.h"

/// What each op is. Code outside cases/ops/ asks an op's descriptor, and never asks which op it is.
namespace losscheck {

struct Problem;

/// The padded sizes of a problem. An axis that the op lacks has size 0.
struct Sizes {
  Index batch = 0;
  Index frames = 0;
  Index symbols = 0;
  Index classes = 0;
  Index width = 0;
  Index durations = 0;
};

constexpr Index longest_axis = 1'000'000'000;

enum class Axis {
  batch,                  ///< B
  frames,                 ///< T
  node_frames,            ///< T + 1: before the first frame, and after each
  symbols,                ///< U
  positions,              ///< U + 1: before the first symbol, and after each
  states,                 ///< 2 U + 1: CTC's blanks and labels in turn
  width,                  ///< R: the positions in a frame's window
  classes,                ///< V, the blank included
  durations,              ///< D
  classes_and_durations,  ///< V + D
};
using Axes = std::vector<Axis>;

[[nodiscard]] Shape shape_of(const Axes& axes, const Sizes& sizes);
/// "[B, T, U+1, V]"
[[nodiscard]] std::string to_string(const Axes& axes);

enum class Role {
  data,     ///< Real, in the problem's dtype: logits and the like.
  weights,  ///< `grad_loss`, in the working dtype.
  integer,
  loss,
  gradient,
  occupancy,
  copy,   ///< An output that holds inputs unchanged.
  stage,  ///< An inner value, used only to locate a fault.
};

struct ArraySpec {
  std::string name;
  Axes axes;
  Role role;
  bool optional = false;
  /// For an output, the input that it is the gradient of. For an input, the output that it is the upstream gradient of.
  std::string gradient_of{};
  /// For integers that the whole batch shares: what a case gets unless it says otherwise, and what fuzzing draws from.
  std::vector<double> usual_values{};
  std::vector<std::vector<double>> fuzz_values{};
  /// Others that are crossed with every feature. Each must leave a path through any number of frames.
  std::vector<std::vector<double>> crossed_values{};

  [[nodiscard]] Shape shape(const Sizes& sizes) const { return shape_of(axes, sizes); }
  /// The dtype that a candidate exchanges this array in, for a problem in `real`.
  [[nodiscard]] Dtype dtype(Dtype real) const;
  [[nodiscard]] bool has(Axis axis) const;
  /// One value for each sequence.
  [[nodiscard]] bool is_per_sequence() const { return axes == Axes{Axis::batch}; }
};

/// The graph whose paths a loss sums over.
struct Lattice {
  /// A row is the inputs that one softmax takes. A transducer has one for each node, and takes a step for each symbol
  /// as well as for each frame. CTC has one for each frame, which all its labels share.
  bool has_row_per_node = true;
  /// No path has fewer frames than this.
  Index (*fewest_frames)(const Problem& problem, Index sequence) = nullptr;
  /// Why a sequence with enough frames may still have no path.
  std::string (*other_obstacle)(const Problem& problem, Index sequence) =
      [](const Problem& /*problem*/, Index /*sequence*/) { return std::string("every path needs a masked class"); };
  /// How many classes are blanks: the class `blank`, and those just below it. No label is one of them.
  Index (*blank_count)(const Sizes& sizes) = [](const Sizes& /*sizes*/) { return Index{1}; };

  /// The number of arcs in the longest path.
  [[nodiscard]] Index steps(Index frames, Index symbols) const { return frames + (has_row_per_node ? symbols : 0); }
};

/// How the best-known library for an op differs from us. A dump is likely to follow it.
struct Customs {
  bool time_major = false;              ///< Its logits have frames first, or no batch axis at all.
  bool mean_divides_by_length = false;  ///< `mean` first divides each loss by its target's length.
  bool agree_without_frames = false;    ///< Libraries agree on the loss of a sequence that has no frames.
};

/// The losses come first, in the order of `losscheck_op`.
enum class Op { ctc, rnnt, rnnt_simple, rnnt_pruned, tdt, rnnt_multi_blank, prune_ranges, prune_gather };

/// An op's descriptor. Validation, slicing, padding, files, generators, budgets and checks all work from it.
struct OpSpec {
  Op op;
  std::string name;
  std::vector<ArraySpec> inputs;  ///< The first is real, and sets the problem's dtype.
  std::vector<ArraySpec> outputs;
  std::vector<std::string> options{};
  std::vector<std::string> required_options{};  ///< Those that may not stay at their defaults.
  Lattice lattice{};                            ///< For a loss.
  Customs customs{};
  bool couples_batch = false;    ///< A sequence's answer depends on the rest of its batch, and on the padded sizes.
  bool starts_pipeline = false;  ///< `range_width` is not its own option, but asks for the pruned pipeline after it.
  int fuzz_weight = 1;           ///< How often fuzzing draws it, beside the others.
  /// Its own rules for the elements of its integer inputs.
  void (*validate_values)(const Problem& problem) = nullptr;
  /// R, where that follows from the inputs and is no axis of theirs.
  Index (*output_width)(const Problem& problem) = nullptr;
  /// Work that is in proportion neither to its inputs nor to its lattice, counted as elements.
  double (*extra_cost)(const Sizes& sizes) = nullptr;

  [[nodiscard]] bool is_loss() const { return outputs.front().role == Role::loss; }
  /// The input or output of that name, or null.
  [[nodiscard]] const ArraySpec* find(const std::string& array) const;
  /// The first input that has this axis, or null.
  [[nodiscard]] const ArraySpec* input_with(Axis axis) const;
  [[nodiscard]] bool takes(const std::string& input) const;
  /// The gradient of the first input.
  [[nodiscard]] const ArraySpec& main_gradient() const;
  /// How many softmaxes one row of the first input holds.
  [[nodiscard]] int softmax_groups() const { return inputs.front().axes.back() == Axis::classes_and_durations ? 2 : 1; }
};

/// Each has a file in cases/ops/.
namespace ops {
OpSpec ctc();
OpSpec rnnt();
OpSpec rnnt_simple();
OpSpec rnnt_pruned();
OpSpec tdt();
OpSpec rnnt_multi_blank();
OpSpec prune_ranges();
OpSpec prune_gather();
}  // namespace ops

/// In the order of `Op`.
[[nodiscard]] inline const std::vector<OpSpec>& all_ops() {
  static const std::vector<OpSpec> table{ops::ctc(),          ops::rnnt(),        ops::rnnt_simple(),
                                         ops::rnnt_pruned(),  ops::tdt(),         ops::rnnt_multi_blank(),
                                         ops::prune_ranges(), ops::prune_gather()};
  return table;
}
[[nodiscard]] inline const OpSpec& spec(Op op) { return all_ops()[static_cast<std::size_t>(op)]; }
[[nodiscard]] Op parse_op(const std::string& name);

}  // namespace losscheck
