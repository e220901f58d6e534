#pragma once

#include <vector>

#include "cases/ops.h"
#include "cases/options.h"

namespace losscheck {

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
  [[nodiscard]] double grad_loss(Index sequence) const;
  /// The first position of a frame's window: 0 unless the op is pruned.
  [[nodiscard]] Index window_start(Index sequence, Index frame) const;

  /// True if the paths' probabilities sum to at most 1, so that no loss is negative.
  [[nodiscard]] bool is_probability() const { return options.normalize && options.delay_penalty == 0; }
  /// True if, by definition, a sequence's answer depends on the rest of its batch and on the padded sizes.
  [[nodiscard]] bool couples_batch() const { return op == Op::prune_ranges || options.am_only_scale != 0; }
};

/// The width R of the ranges that `prune_ranges` returns, which may differ from the `range_width` asked for.
[[nodiscard]] Index pruning_width(const Problem& problem);

/// Throws an InputError that names the field, the index and the value, unless `problem` is well formed.
void validate(const Problem& problem);
/// The part of `validate` that reads no array's elements.
void validate_shapes(const Problem& problem);
/// The part that needs only the op and the options.
void validate_options(Op op, const Options& options);

}  // namespace losscheck
