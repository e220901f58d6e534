#include "cases/files/document.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "cases/errors.h"
#include "cases/files/formats.h"

namespace losscheck {
namespace {

Contents list_file(const std::filesystem::path& path, Index bytes) {
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse("cannot be read: ", std::strerror(errno));
  std::array<char, 9> start{};
  file.read(start.data(), start.size());
  const std::string_view magic(start.data(), file.gcount());

  if (magic.starts_with("PK\3\4") || magic.starts_with("PK\5\6")) return list_npz(path);
  if (magic.ends_with('{') && magic.size() == 9) return list_safetensors(path);
  if (magic.starts_with("\x80\x02") || magic.starts_with("\x80\x04")) refuse_torch_file();
  if (magic.starts_with("\x93NUMPY"))
    refuse("this is one array; save all of a problem's arrays by name, with numpy.savez");
  if (!is_hdf5(path)) refuse("it has ", bytes, " bytes, and is not an HDF5, .npz or .safetensors file");
  return list_hdf5(path);
}

bool is_our_report(const Contents& contents) {
  const auto has_attribute = [&](const char* name) {
    return contents.entries.contains(name) && contents.entries.at(name).is_attribute;
  };
  return has_attribute("check") && has_attribute("candidate");
}

Attributes root_attributes(const Contents& contents) {
  Attributes attributes;
  SizeGuard guard(contents.file_bytes);
  for (const auto& [path, entry] : contents.entries) {
    const bool is_label = entry.is_attribute || entry.kind == Entry::Kind::text;
    if (!is_label || !entry.owner.empty() || !entry.is_one_value()) continue;
    try {
      attributes[path] = entry.read_scalar(guard);
    } catch (const InputError&) {
      continue;  // If the problem needs it, `to_dump` says what is wrong.
    }
  }
  return attributes;
}

Document read_whole(const Contents& contents) {
  Document root;
  std::map<std::string, Document*> groups{{"", &root}};
  for (const std::filesystem::path path : contents.groups)
    groups[path] = &groups.at(path.parent_path())->groups[path.filename()];

  SizeGuard guard(contents.file_bytes);
  for (const auto& item : contents.entries) {
    const Entry& entry = item.second;
    if (!groups.contains(entry.owner) || !(entry.is_attribute || entry.is_numeric())) continue;
    Document& group = *groups.at(entry.owner);
    std::string_view path = item.first;
    if (entry.is_attribute && path.starts_with('@')) path.remove_prefix(1);
    const std::string name(path.substr(entry.owner.empty() ? 0 : entry.owner.size() + 1));
    within(item.first, [&] {
      if (!entry.is_attribute) {
        group.arrays[name] = entry.read_array(guard);
      } else if (entry.is_one_value() && entry.kind != Entry::Kind::other) {
        group.attributes[name] = entry.read_scalar(guard);
      } else {
        group.attributes[name] = "not a single value";  // So that an option in this form is refused, not ignored.
      }
    });
  }
  return root;
}

}  // namespace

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

bool Encoding::is_supported() const {
  const bool is_word = bytes == 2 || bytes == 4 || bytes == 8;
  return kind == 'f' || kind == 'B' ? is_word : (kind == 'i' || kind == 'u') && (is_word || bytes == 1);
}

Entry::Kind Encoding::entry_kind() const {
  if (kind == 'i' || kind == 'u') return Entry::Kind::integers;
  return kind == 'f' || kind == 'B' ? Entry::Kind::reals : Entry::Kind::other;
}

namespace {

Dtype dtype_for(Encoding encoding) {
  if (encoding.entry_kind() == Entry::Kind::integers) return Dtype::int64;
  if (encoding.kind == 'B') return Dtype::bfloat16;
  if (encoding.bytes == 2) return Dtype::float16;
  return encoding.bytes == 4 ? Dtype::float32 : Dtype::float64;
}

/// Turns `count` integers into int64 where they lie. It goes from the last to the first, so that none is overwritten.
void widen_in_place(std::byte* data, Index count, Encoding encoding) {
  const auto spare_bits = static_cast<unsigned>(64 - 8 * encoding.bytes);
  for (Index i = count - 1; i >= 0; --i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, data + i * encoding.bytes, encoding.bytes);
    const auto value = encoding.kind == 'i' ? static_cast<Index>(bits << spare_bits) >> spare_bits
                                            : static_cast<Index>(std::min<std::uint64_t>(bits, INT64_MAX));
    std::memcpy(data + i * sizeof(value), &value, sizeof(value));
  }
}

}  // namespace

Tensor decode(const Shape& shape, Encoding encoding, const std::function<void(std::byte*, Index)>& read) {
  static_assert(std::endian::native == std::endian::little);
  const Index width = encoding.bytes;
  Tensor tensor(dtype_for(encoding), shape);
  std::byte* data = tensor.data();
  const Index count = tensor.size();
  read(data, count * width);
  if (encoding.big_endian) {
    for (Index i = 0; i < count; ++i) std::reverse(data + i * width, data + (i + 1) * width);
  }
  if (is_integer(tensor.dtype())) widen_in_place(data, count, encoding);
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
    if (error) refuse("cannot be read: ", error.message());
    Contents contents = list_file(path, bytes);
    contents.file_bytes = bytes;
    if (is_our_report(contents)) return read_whole(contents);
    return Document{.attributes = root_attributes(contents),
                    .arrays = {},
                    .groups = {},
                    .contents = std::make_shared<Contents>(std::move(contents))};
  });
}

}  // namespace losscheck
