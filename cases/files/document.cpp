#include "cases/files/document.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "cases/errors.h"
#include "cases/files/formats.h"

namespace losscheck {

std::string Document::text(const std::string& name, const std::string& otherwise) const {
  return attributes.contains(name) ? to_string(attributes.at(name)) : otherwise;
}

double Document::number(const std::string& name, double otherwise) const {
  if (!attributes.contains(name)) return otherwise;
  const Scalar& value = attributes.at(name);
  if (std::holds_alternative<std::string>(value)) refuse(name, " is '", to_string(value), "'; expected a number");
  return std::holds_alternative<Index>(value) ? static_cast<double>(std::get<Index>(value)) : std::get<double>(value);
}

const Document& Document::group(const std::string& name) const {
  static const Document empty;
  return groups.contains(name) ? groups.at(name) : empty;
}

Index Document::byte_count() const {
  Index bytes = 0;
  for (const auto& entry : arrays) bytes += entry.second.byte_count();
  for (const auto& entry : groups) bytes += entry.second.byte_count();
  return bytes;
}

void SizeGuard::admit(const std::string& name, const Shape& shape, Index element_bytes, bool compressed) {
  constexpr double gib = 0x1p30;
  auto bytes = static_cast<double>(element_bytes);
  double span = bytes;  // An empty array's other axes must be sane too, or their product overflows.
  for (const Index size : shape) {
    if (size < 0) refuse(name, " has shape ", to_string(shape), ", with a negative size");
    bytes *= static_cast<double>(size);
    span *= static_cast<double>(std::max<Index>(size, 1));
  }
  admitted_ += bytes;
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  const double limit = std::min(most_gib * gib, memory / 2);
  if (std::max(admitted_, span) > limit) {
    refuse(name, " has shape ", to_string(shape), "; the limit for a file's arrays is ", static_cast<int>(limit / gib),
           " GiB (half of this machine's memory, and ", most_gib, " GiB at most)");
  }
  if (admitted_ > file_bytes_ * most_compression || (!compressed && bytes > file_bytes_)) {
    refuse(name, " has shape ", to_string(shape), ", more than a file of ", file_bytes_,
           " bytes can hold; it is truncated or damaged");
  }
}

bool Encoding::is_supported() const {
  const bool is_word = bytes == 2 || bytes == 4 || bytes == 8;
  return kind == 'f' || kind == 'B' ? is_word : (kind == 'i' || kind == 'u') && (is_word || bytes == 1);
}

Tensor decode(const Shape& shape, Encoding encoding, const std::function<void(std::byte*, Index)>& read) {
  static_assert(std::endian::native == std::endian::little);
  const Index width = encoding.bytes;
  const Dtype real = encoding.kind == 'B' ? Dtype::bfloat16
                     : width == 2         ? Dtype::float16
                     : width == 4         ? Dtype::float32
                                          : Dtype::float64;
  Tensor tensor(encoding.kind == 'i' || encoding.kind == 'u' ? Dtype::int64 : real, shape);
  std::byte* data = tensor.data();
  const Index count = tensor.size();
  read(data, count * width);
  for (Index i = 0; encoding.big_endian && i < count; ++i) std::reverse(data + i * width, data + (i + 1) * width);
  // Integers widen in place, from the last to the first.
  for (Index i = count; is_integer(tensor.dtype()) && i-- > 0;) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, data + i * width, width);
    const auto spare = static_cast<unsigned>(64 - 8 * width);
    const auto value = encoding.kind == 'i' ? static_cast<Index>(bits << spare) >> spare
                                            : static_cast<Index>(std::min<std::uint64_t>(bits, INT64_MAX));
    std::memcpy(data + i * 8, &value, 8);
  }
  return tensor;
}

void refuse_torch_file() {
  refuse("this is a pickle, as from torch.save, and reading one can run code. If you trust it, convert it in Python:\n",
         "  import numpy, torch; saved = torch.load(\"batch.pt\", map_location=\"cpu\", weights_only=True)\n",
         "  numpy.savez(\"batch.npz\", **{k: v.numpy(force=True) if torch.is_tensor(v) else v for k, v in "
         "saved.items()})");
}

Document read_document(const std::filesystem::path& path) {
  return within(path, [&] {
    std::error_code error;
    const auto bytes = static_cast<Index>(std::filesystem::file_size(path, error));
    std::ifstream file(path, std::ios::binary);
    if (error || !file) refuse("cannot be read: ", error ? error.message() : std::strerror(errno));
    std::array<char, 9> start{};
    file.read(start.data(), start.size());
    const std::string_view magic(start.data(), file.gcount());

    SizeGuard guard(bytes);
    if (magic.starts_with("PK\3\4") || magic.starts_with("PK\5\6")) return read_npz(path, guard);
    if (magic.ends_with('{') && magic.size() == 9) return read_safetensors(path, guard);
    if (magic.starts_with("\x80\x02") || magic.starts_with("\x80\x04")) refuse_torch_file();
    if (magic.starts_with("\x93NUMPY"))
      refuse("this is one array; save all of a problem's arrays by name, with numpy.savez");
    if (!is_hdf5(path)) refuse("it has ", bytes, " bytes, and is not an HDF5, .npz or .safetensors file");
    return read_hdf5(path, guard);
  });
}

}  // namespace losscheck
