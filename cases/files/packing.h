#pragma once

#include <vector>

#include "cases/problem.h"

/// Packed logits have no padding: each sequence's T_b * (U_b + 1) rows follow the last one's, frame by frame.
namespace losscheck {

/// True if the op's logits have a row for each node, and the problem's have only two axes.
[[nodiscard]] bool has_packed_logits(const Problem& problem);

/// Where the rows of packed logits, or of their gradient, lie in the standard form.
class Packing {
 public:
  /// The problem need not be valid yet. Refuses lengths that do not account for the rows of its logits.
  explicit Packing(const Problem& problem);

  /// [B, T, U + 1, V], with T of the longest sequence and U of the padded targets.
  [[nodiscard]] const Shape& padded_shape() const { return padded_shape_; }
  /// With zeros in the padding.
  [[nodiscard]] Tensor unpack(const Tensor& packed) const;
  [[nodiscard]] Tensor pack(const Tensor& padded) const;

 private:
  /// Calls `copy(packed_offset, padded_offset, count)`, in bytes, for each frame of each sequence.
  template <typename Copy>
  void for_each_frame(Dtype dtype, const Copy& copy) const;

  Shape packed_shape_;
  Shape padded_shape_;
  std::vector<Index> frames_;
  std::vector<Index> symbols_;
};

}  // namespace losscheck
