#include "cases/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>

#include "cases/errors.h"

namespace losscheck {
namespace {

template <typename Visitor>
void visit_element_type(Dtype dtype, const Visitor& visit) {
  switch (dtype) {
    case Dtype::float16: return visit(std::type_identity<_Float16>{});
    case Dtype::bfloat16: return visit(std::type_identity<Bfloat16>{});
    case Dtype::float32: return visit(std::type_identity<float>{});
    case Dtype::float64: return visit(std::type_identity<double>{});
    case Dtype::int32: return visit(std::type_identity<std::int32_t>{});
    case Dtype::int64: return visit(std::type_identity<std::int64_t>{});
  }
}

template <typename Element>
double widen(Element value) {
  if constexpr (sizeof(Element) == 2)
    return static_cast<float>(value);
  else
    return static_cast<double>(value);
}

template <typename Element>
Element narrow(double value) {
  if constexpr (std::is_integral_v<Element>) {
    using Limits = std::numeric_limits<Element>;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return value > static_cast<double>(Limits::min()) ? static_cast<Element>(value) : Limits::min();
  } else if constexpr (sizeof(Element) == 2) {
    return static_cast<Element>(static_cast<float>(value));
  } else {
    return static_cast<Element>(value);
  }
}

void copy_axis(std::size_t axis, const Shape& shape, Index element_bytes, const std::byte* from,
               const Shape& from_strides, std::byte* to, const Shape& to_strides) {
  const bool is_run = axis + 1 == shape.size() && from_strides[axis] == 1 && to_strides[axis] == 1;
  if (is_run || axis == shape.size()) {
    std::memcpy(to, from, (is_run ? shape[axis] : 1) * element_bytes);
    return;
  }
  for (Index i = 0; i < shape[axis]; ++i) {
    copy_axis(axis + 1, shape, element_bytes, from + i * from_strides[axis] * element_bytes, from_strides,
              to + i * to_strides[axis] * element_bytes, to_strides);
  }
}

}  // namespace

const DtypeFacts& facts(Dtype dtype) {
  static constexpr std::array<DtypeFacts, 6> table{{
      {"float16", 2, 0x1p-11, 0x1p-24, 65504},
      {"bfloat16", 2, 0x1p-8, 0x1p-133, 0x1.fep127},
      {"float32", 4, 0x1p-24, FLT_TRUE_MIN, FLT_MAX},
      {"float64", 8, 0x1p-53, DBL_TRUE_MIN, DBL_MAX},
      {"int32", 4, 0, 1, 0x1p31 - 1},
      {"int64", 8, 0, 1, 0x1p63},
  }};
  return table[static_cast<std::size_t>(dtype)];
}

Dtype parse_real_dtype(const std::string& name) {
  std::vector<std::string> known;
  for (const Dtype dtype : {Dtype::float16, Dtype::bfloat16, Dtype::float32, Dtype::float64}) {
    if (name == known.emplace_back(facts(dtype).name)) return dtype;
  }
  refuse_unknown("dtype", name, known);
}

Index element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

Shape unravel(Index flat, const Shape& shape) {
  Shape position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return position;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Index size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), Index{1}, std::multiplies<>());
  return strides;
}

void copy_strided(const Shape& shape, Index element_bytes, const std::byte* from, const Shape& from_strides,
                  std::byte* to, const Shape& to_strides) {
  if (element_count(shape) > 0) copy_axis(0, shape, element_bytes, from, from_strides, to, to_strides);
}

// calloc leaves untouched pages unmapped, so padding that nobody writes costs nothing.
Tensor::Tensor(Dtype dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::calloc(byte_count() + 1, 1), &std::free) {
  if (!data_) throw std::bad_alloc();
  // Faulting in small pages costs more than computing what goes in them.
  constexpr Index page = 4096;
  constexpr Index worth_huge_pages = Index{4} << 20U;
  const auto lead = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(data()) % page);
  if (byte_count() >= worth_huge_pages) madvise(data() + lead, byte_count() - lead, MADV_HUGEPAGE);
}

Tensor::Tensor(Dtype dtype, Shape shape, std::shared_ptr<void> data)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {}

Tensor Tensor::of(Dtype dtype, Shape shape, const std::vector<double>& values) {
  Tensor tensor(dtype, std::move(shape));
  if (tensor.size() != std::ssize(values)) refuse(values.size(), " values do not fill ", to_string(tensor.shape()));
  tensor.write(0, values);
  return tensor;
}

void Tensor::read(Index first, std::span<double> values) const {
  visit_element_type(dtype_, [&]<typename Element>(std::type_identity<Element>) {
    const Element* elements = static_cast<const Element*>(data_.get()) + first;
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = widen(elements[i]);
  });
}

void Tensor::write(Index first, std::span<const double> values) {
  visit_element_type(dtype_, [&]<typename Element>(std::type_identity<Element>) {
    Element* elements = static_cast<Element*>(data_.get()) + first;
    for (std::size_t i = 0; i < values.size(); ++i) elements[i] = narrow<Element>(values[i]);
  });
}

double Tensor::get(Index flat) const {
  double value = 0;
  read(flat, {&value, 1});
  return value;
}

Index Tensor::integer(Index flat) const {
  return dtype_ == Dtype::int64 ? static_cast<const std::int64_t*>(data_.get())[flat]
                                : static_cast<const std::int32_t*>(data_.get())[flat];
}

void Tensor::fill(Index first, Index count, double value) {
  visit_element_type(dtype_, [&]<typename Element>(std::type_identity<Element>) {
    std::fill_n(static_cast<Element*>(data_.get()) + first, count, narrow<Element>(value));
  });
}

std::vector<double> Tensor::values() const {
  std::vector<double> all(size());
  read(0, all);
  return all;
}

std::vector<double> slice_of(const Tensor& tensor, Index sequence) {
  std::vector<double> values(tensor.size() / tensor.shape()[0]);
  tensor.read(sequence * std::ssize(values), values);
  return values;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  std::copy_n(data(), byte_count(), copy.data());
  return copy;
}

Tensor Tensor::as(Dtype dtype) const {
  if (dtype == dtype_) return *this;
  Tensor converted(dtype, shape_);
  std::array<double, 1024> buffer{};
  const Index count = size();
  for (Index first = 0; first < count; first += std::ssize(buffer)) {
    const auto chunk = std::span(buffer).first(std::min(std::ssize(buffer), count - first));
    read(first, chunk);
    converted.write(first, chunk);
  }
  return converted;
}

Tensor Tensor::transposed(const std::vector<std::size_t>& order) const {
  const Shape own_strides = dense_strides(shape_);
  Shape shape;
  Shape strides;
  for (const std::size_t axis : order) {
    shape.push_back(shape_[axis]);
    strides.push_back(own_strides[axis]);
  }
  Tensor result(dtype_, shape);
  copy_strided(shape, facts(dtype_).bytes, data(), strides, result.data(), dense_strides(shape));
  return result;
}

bool Tensor::same_bits(const Tensor& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         (size() == 0 || std::memcmp(data(), other.data(), byte_count()) == 0);
}

}  // namespace losscheck
