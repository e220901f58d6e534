#pragma once

#include "kernels/device/platform.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// Rows are loaded and stored this many classes at a time.
constexpr int pack_size = 4;

template <typename Storage>
struct alignas(lesser<std::size_t>(16, pack_size * sizeof(Storage))) Pack {
  Storage values[pack_size];
};

/// A caller's real array [B, outer, inner, classes]. One with three axes has no inner stride.
template <typename Storage>
struct Rows {
  Storage* data;  ///< Element (b, i, j, v) lies at the sum of each index times its stride, which counts elements.
  int64_t batch_stride;
  int64_t outer_stride;
  int64_t inner_stride;
  int64_t class_stride;
  bool packed;  ///< Every row is a whole number of aligned packs.

  [[nodiscard]] __device__ int64_t offset(int64_t b, int outer, int inner = 0) const {
    return b * batch_stride + outer * outer_stride + inner * inner_stride;
  }
  [[nodiscard]] __device__ Working<Storage> load(int64_t row, int v) const {
    return static_cast<Working<Storage>>(data[row + v * class_stride]);
  }
  [[nodiscard]] __device__ Storage& at(int64_t row, int v) const { return data[row + v * class_stride]; }
};

/// Stands for a row that is not to be read. A stride may be negative, and so may a true offset.
constexpr int64_t no_row = INT64_MIN;

/// A caller's integer array, with up to three axes.
struct Indices {
  const void* data;    ///< [i, j, k]
  int64_t strides[3];  ///< In elements; 0 for an axis that the array lacks.
  bool wide;           ///< True for int64, false for int32.

  [[nodiscard]] __device__ int64_t offset(int64_t i, int64_t j, int64_t k) const {
    return i * strides[0] + j * strides[1] + k * strides[2];
  }
  __device__ int64_t operator()(int64_t i, int64_t j = 0, int64_t k = 0) const {
    return wide ? static_cast<const int64_t*>(data)[offset(i, j, k)] : static_cast<const int*>(data)[offset(i, j, k)];
  }
};

/// `grad_loss`, or ones.
template <typename Real>
struct LossWeights {
  const Real* data;  ///< [B], or null.
  int64_t stride;

  __device__ Real operator()(int64_t b) const { return data == nullptr ? 1 : data[b * stride]; }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
