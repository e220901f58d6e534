#pragma once

// From the C API's arguments to the views that kernels take. Whatever the host can see to be wrong throws BadArgument.
#include <array>
#include <initializer_list>

#include "kernels/device/failure.h"
#include "kernels/device/views.h"
#include "losscheck/kernels.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// An argument, with the shape that the problem's sizes give it.
struct Argument {
  const char* name;
  losscheck_array array;
  std::array<int64_t, 4> shape{1, 1, 1, 1};  ///< 1 past the rank.
  std::array<int64_t, 4> strides{};          ///< In elements; 0 past the rank.
  int rank;

  Argument(const char* argument, const losscheck_array& given, std::initializer_list<int64_t> sizes);

  [[nodiscard]] bool empty() const { return shape[0] == 0 || shape[1] == 0 || shape[2] == 0 || shape[3] == 0; }
  /// Requires this dtype, and memory that the device can reach.
  void check(losscheck_dtype dtype) const;
  [[nodiscard]] Indices indices() const;

  template <typename Storage>
  [[nodiscard]] Rows<Storage> rows() const;
};

/// Checks sizes and options, and no array.
void check_sizes(const losscheck_problem& problem);
void check_loss(const losscheck_problem& problem);
void check_pointer(const char* name, const void* pointer, std::size_t alignment);

template <typename Storage>
constexpr losscheck_dtype dtype_of = [] {
  if (std::is_same_v<Storage, Half>) return LOSSCHECK_FLOAT16;
  if (std::is_same_v<Storage, Bfloat>) return LOSSCHECK_BFLOAT16;
  return std::is_same_v<Storage, float> ? LOSSCHECK_FLOAT32 : LOSSCHECK_FLOAT64;
}();

/// Calls `work` with a value of the storage type that `dtype` names.
template <typename Work>
void with_storage(const char* name, losscheck_dtype dtype, const Work& work) {
  switch (dtype) {
    case LOSSCHECK_FLOAT16: return work(Half{});
    case LOSSCHECK_BFLOAT16: return work(Bfloat{});
    case LOSSCHECK_FLOAT32: return work(float{});
    case LOSSCHECK_FLOAT64: return work(double{});
    default: throw BadArgument{name, "must be float16, bfloat16, float32 or float64"};
  }
}

template <typename Storage>
Rows<Storage> Argument::rows() const {
  check(dtype_of<Storage>);
  const bool whole_packs = strides[rank - 1] == 1 && shape[rank - 1] % pack_size == 0;
  const bool first_row_aligned = reinterpret_cast<std::uintptr_t>(array.data) % alignof(Pack<Storage>) == 0;
  bool packed = whole_packs && first_row_aligned;
  for (int axis = 0; axis + 1 < rank; ++axis) {
    const bool keeps_alignment = shape[axis] == 1 || strides[axis] % pack_size == 0;
    if (!keeps_alignment) packed = false;
  }
  return {.data = static_cast<Storage*>(array.data),
          .batch_stride = strides[0],
          .outer_stride = strides[1],
          .inner_stride = rank == 4 ? strides[2] : 0,
          .class_stride = strides[rank - 1],
          .packed = packed};
}

template <typename Real>
LossWeights<Real> loss_weights(const losscheck_array& grad_loss, int64_t batch) {
  if (grad_loss.data == nullptr) return {.data = nullptr, .stride = 0};
  const Argument argument("grad_loss", grad_loss, {batch});
  argument.check(dtype_of<Real>);
  return {.data = static_cast<const Real*>(grad_loss.data), .stride = argument.strides[0]};
}

/// Hands out the pieces of a workspace. Without memory it only adds up their sizes.
class Arena {
 public:
  Arena() = default;
  explicit Arena(void* memory) : start_(static_cast<std::byte*>(memory)) {
    start_ += -reinterpret_cast<std::uintptr_t>(memory) % alignment;
  }

  template <typename Element>
  Element* take(std::initializer_list<int64_t> sizes) {
    return static_cast<Element*>(take_bytes(sizeof(Element), sizes));
  }
  [[nodiscard]] std::size_t bytes_needed() const { return used_ + alignment; }

 private:
  static constexpr std::size_t alignment = 256;

  void* take_bytes(std::size_t element_bytes, std::initializer_list<int64_t> sizes);

  std::byte* start_ = nullptr;
  std::size_t used_ = 0;
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
