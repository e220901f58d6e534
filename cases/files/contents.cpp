#include "cases/files/contents.h"

#include <fmt/format.h>

#include <algorithm>

#include "cases/errors.h"
#include "cases/files/memory.h"

namespace losscheck {
namespace {

Entry::Value to_value(const Scalar& scalar) {
  if (const auto* text = std::get_if<std::string>(&scalar)) return *text;
  if (const auto* real = std::get_if<double>(&scalar)) return Tensor::of(Dtype::float64, {}, {*real});
  return Tensor(Dtype::int64, {}, std::make_shared<Index>(std::get<Index>(scalar)));
}

}  // namespace

void SizeGuard::admit(const std::string& name, const Shape& shape, Index element_bytes, bool compressed) {
  constexpr double gib = 0x1p30;
  auto bytes = static_cast<double>(element_bytes);
  double span = bytes;  // An empty array's other axes must be sane too, or their product overflows.
  for (const Index size : shape) {
    if (size < 0) refuse(name, " has shape ", to_string(shape), ", with a negative size");
    bytes *= static_cast<double>(size);
    span *= static_cast<double>(std::max<Index>(size, 1));
  }
  const double total = admitted_ + bytes;
  const double limit = std::min(most_gib * gib, usable_memory() / 2);
  if (std::max(total, span) > limit) {
    refuse(name, " has shape ", to_string(shape), "; the limit for a file's arrays is ",
           fmt::format("{:.3g}", limit / gib), " GiB (half of the memory that this process may use, and ", most_gib,
           " GiB at most)");
  }
  if (total > file_bytes_ * most_compression || (!compressed && bytes > file_bytes_)) {
    refuse(name, " has shape ", to_string(shape), ", more than a file of ", file_bytes_,
           " bytes can hold; it is truncated or damaged");
  }
  admitted_ = total;
}

Entry Entry::of(const Tensor& tensor) {
  return {.kind = is_integer(tensor.dtype()) ? Kind::integers : Kind::reals,
          .shape = tensor.shape(),
          .read = [tensor](SizeGuard& /*guard*/) { return tensor; }};
}

Entry Entry::of(const Scalar& attribute) {
  const Value value = to_value(attribute);
  if (const auto* number = std::get_if<Tensor>(&value)) return of(*number);
  return {.kind = Kind::text, .read = [value](SizeGuard& /*guard*/) -> const Value& { return value; }};
}

Entry Entry::unreadable(const std::string& cause, Kind kind, const Shape& shape) {
  return {.kind = kind, .shape = shape, .read = [cause](SizeGuard& /*guard*/) -> Value { refuse(cause); }};
}

bool Entry::is_one_value() const { return std::ranges::count(shape, 1) == std::ssize(shape); }

Scalar Entry::read_scalar(SizeGuard& guard) const {
  if (!is_one_value()) refuse("it has shape ", to_string(shape), "; expected one value");
  const Value value = read(guard);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  const auto& number = std::get<Tensor>(value);
  return is_integer(number.dtype()) ? Scalar(number.integer(0)) : Scalar(number.get(0));
}

Tensor Entry::read_array(SizeGuard& guard) const {
  Value value = read(guard);
  if (const auto* text = std::get_if<std::string>(&value)) value = to_value(parse_scalar(*text));
  if (!std::holds_alternative<Tensor>(value)) refuse("it is text; expected numbers");
  return std::get<Tensor>(value);
}

void Contents::add_attribute(const std::string& path, Entry entry) {
  entry.is_attribute = true;
  entries.emplace(entries.contains(path) ? "@" + path : path, std::move(entry));
}

}  // namespace losscheck
