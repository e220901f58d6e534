#pragma once

#include <string>
#include <vector>

#include "cases/tensor.h"

namespace losscheck {

enum class Op { ctc, rnnt, rnnt_simple, rnnt_pruned, tdt, prune_ranges, prune_gather };

/// The padded sizes of a problem. An axis that the op lacks has size 0.
struct Sizes {
  Index batch = 0;
  Index frames = 0;
  Index symbols = 0;
  Index classes = 0;
  Index width = 0;
  Index durations = 0;
};

enum class Role {
  data,     ///< Real, in the problem's dtype: logits and the like.
  weights,  ///< `grad_loss`, in the working dtype.
  integer,
  loss,
  gradient,  ///< Named after its input; `grad` belongs to `logits`.
  occupancy,
  copy,   ///< An output that holds inputs unchanged.
  stage,  ///< An inner value, used only to locate a fault.
};

struct ArraySpec {
  std::string name;
  /// One letter an axis: Batch, T frames, U symbols, P = U + 1 positions, V classes, R range width, Durations,
  /// W = V + D, N = T + 1 node frames, S = 2 U + 1 CTC states.
  std::string axes;
  Role role;
  bool optional = false;

  [[nodiscard]] Shape shape(const Sizes& sizes) const;
  /// The dtype that a candidate exchanges this array in, for a problem in `real`.
  [[nodiscard]] Dtype dtype(Dtype real) const;
};

/// What an op takes and gives. Slicing, padding, files and comparisons all work from this table.
struct OpSpec {
  Op op;
  std::string name;
  std::vector<ArraySpec> inputs;  ///< The first is real, and sets the problem's dtype.
  std::vector<ArraySpec> outputs;
  std::vector<std::string> options;

  [[nodiscard]] bool is_loss() const { return outputs.front().role == Role::loss; }
  /// The input or output of that name, or null.
  [[nodiscard]] const ArraySpec* find(const std::string& array) const;
};

[[nodiscard]] const std::vector<OpSpec>& all_ops();
[[nodiscard]] inline const OpSpec& spec(Op op) { return all_ops()[static_cast<std::size_t>(op)]; }
[[nodiscard]] Op parse_op(const std::string& name);

}  // namespace losscheck
