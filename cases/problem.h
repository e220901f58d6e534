#pragma once

#include <vector>

#include "cases/ops.h"
#include "cases/options.h"

namespace losscheck {

/// The classes that are blanks: `count` of them, up to and including `last`.
struct Blanks {
  Index last = 0;
  Index count = 1;

  [[nodiscard]] Index first() const { return last - count + 1; }
  [[nodiscard]] bool contains(Index label) const { return label >= first() && label <= last; }
  /// The class of rank `rank`, counted from 0, among those that are no blanks.
  [[nodiscard]] Index other_class(Index rank) const { return rank < first() ? rank : rank + count; }
};

/// One batch for one op. The accessors expect a problem that `validate` accepts.
struct Problem {
  Op op = Op::ctc;
  Options options;
  Arrays inputs;

  [[nodiscard]] const Tensor& operator[](const std::string& name) const { return inputs.at(name); }
  [[nodiscard]] Dtype dtype() const { return inputs.at(spec(op).inputs.front().name).dtype(); }
  [[nodiscard]] Sizes sizes() const;

  /// T_b and U_b. An op without lengths has no padding.
  [[nodiscard]] Index frames(Index sequence) const;
  [[nodiscard]] Index symbols(Index sequence) const;
  [[nodiscard]] std::vector<Index> labels(Index sequence) const;
  /// The values of the input whose axis is D; none if the op has no such input.
  [[nodiscard]] std::vector<Index> durations() const;
  [[nodiscard]] Blanks blanks() const;
  [[nodiscard]] double grad_loss(Index sequence) const;
  /// The first position of a frame's window: 0 unless the op is pruned.
  [[nodiscard]] Index window_start(Index sequence, Index frame) const;

  [[nodiscard]] bool has_lengths() const { return inputs.contains(names::input_lengths); }
  [[nodiscard]] bool has_windows() const { return inputs.contains(names::ranges); }
  /// False if the op or one of its options switches the law off.
  [[nodiscard]] bool keeps(Law law) const;
  /// True for an input whose every row, padding included, bears on every sequence; and for that input's gradient.
  [[nodiscard]] bool is_shared(const ArraySpec& array) const;
};

/// The width R of the ranges that `prune_ranges` returns, which may differ from the `range_width` asked for.
[[nodiscard]] Index pruning_width(const Problem& problem);

/// Turns a negative `blank` into the class that it counts to from the end. One that counts past the start is left.
void count_blank_from_end(Options& options, Index classes);
/// The same for a problem that has not been validated yet.
void count_blank_from_end(Problem& problem);

/// Throws an InputError that names the field, the index and the value, unless `problem` is well formed.
void validate(const Problem& problem);
[[nodiscard]] bool is_valid(const Problem& problem);
/// The part of `validate` that reads no array's elements.
void validate_shapes(const Problem& problem);
/// The part that looks only at the arrays' presence, shapes and dtypes.
void validate_arrays(const Problem& problem);
/// The part that needs only the op and the options.
void validate_options(Op op, const Options& options);

}  // namespace losscheck
