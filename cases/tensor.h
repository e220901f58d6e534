#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace losscheck {

using Index = std::int64_t;
using Shape = std::vector<Index>;

enum class Dtype { float16, bfloat16, float32, float64, int32, int64 };

/// The upper half of a float32, rounded to nearest even.
class Bfloat16 {
 public:
  explicit Bfloat16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits_ = static_cast<std::uint16_t>(is_nan ? 0x7fc0U : (word + 0x7fffU + ((word >> 16U) & 1U)) >> 16U);
  }
  explicit operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits_) << 16U); }

 private:
  std::uint16_t bits_;
};

struct DtypeFacts {
  const char* name;
  Index bytes;
  double unit_roundoff;  ///< Half the gap above 1; 0 for an integer.
  double smallest;       ///< The smallest positive value.
  double largest;
};
[[nodiscard]] const DtypeFacts& facts(Dtype dtype);
[[nodiscard]] Dtype parse_real_dtype(const std::string& name);
[[nodiscard]] inline bool is_integer(Dtype dtype) { return dtype == Dtype::int32 || dtype == Dtype::int64; }
/// The type that a loss on `dtype` logits is computed and returned in.
[[nodiscard]] inline Dtype working_dtype(Dtype dtype) { return dtype == Dtype::float64 ? dtype : Dtype::float32; }

[[nodiscard]] Index element_count(const Shape& shape);
/// The position of element `flat` of a row-major array.
[[nodiscard]] Shape unravel(Index flat, const Shape& shape);
/// "[3, 7]"
[[nodiscard]] std::string to_string(const Shape& shape);

/// A dense row-major array. Copies share their elements, as in NumPy; `clone` separates them.
/// Elements are read and written as doubles, and writing rounds to the tensor's dtype.
class Tensor {
 public:
  Tensor() = default;
  /// Filled with zeros.
  Tensor(Dtype dtype, Shape shape);
  /// Over memory that `data` keeps alive.
  Tensor(Dtype dtype, Shape shape, std::shared_ptr<void> data);
  [[nodiscard]] static Tensor of(Dtype dtype, Shape shape, const std::vector<double>& values);

  [[nodiscard]] Dtype dtype() const { return dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Index size() const { return element_count(shape_); }
  [[nodiscard]] Index byte_count() const { return size() * facts(dtype_).bytes; }
  [[nodiscard]] const std::byte* data() const { return static_cast<const std::byte*>(data_.get()); }
  [[nodiscard]] std::byte* data() { return static_cast<std::byte*>(data_.get()); }

  void read(Index first, std::span<double> values) const;
  void write(Index first, std::span<const double> values);
  [[nodiscard]] double get(Index flat) const;
  /// Exact, for an integer dtype.
  [[nodiscard]] Index integer(Index flat) const;
  void set(Index flat, double value) { write(flat, {&value, 1}); }
  void fill(Index first, Index count, double value);
  [[nodiscard]] std::vector<double> values() const;

  [[nodiscard]] Tensor clone() const;
  /// This tensor itself if it has that dtype. Integers saturate.
  [[nodiscard]] Tensor as(Dtype dtype) const;
  [[nodiscard]] Tensor reshaped(Shape shape) const { return {dtype_, std::move(shape), data_}; }
  /// A copy whose axis i is this tensor's axis `order[i]`.
  [[nodiscard]] Tensor transposed(const std::vector<std::size_t>& order) const;
  [[nodiscard]] bool same_bits(const Tensor& other) const;

 private:
  Dtype dtype_ = Dtype::float64;
  Shape shape_{0};
  std::shared_ptr<void> data_;
};

/// One sequence's slice of a batch.
[[nodiscard]] std::vector<double> slice_of(const Tensor& tensor, Index sequence);

/// Inputs or outputs, named as in a problem file.
using Arrays = std::map<std::string, Tensor>;

/// Row-major strides, in elements.
[[nodiscard]] Shape dense_strides(const Shape& shape);

/// Copies an array of `shape` between two layouts, whose strides count elements of `element_bytes`.
void copy_strided(const Shape& shape, Index element_bytes, const std::byte* from, const Shape& from_strides,
                  std::byte* to, const Shape& to_strides);

}  // namespace losscheck
