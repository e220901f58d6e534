// .safetensors: the length of a JSON header, that header, and then the raw elements.
#include <fstream>
#include <nlohmann/json.hpp>

#include "cases/errors.h"
#include "cases/files/formats.h"

namespace losscheck {
namespace {

/// The elements of all arrays.
struct Payload {
  std::ifstream file;
  Index start = 0;
  Index bytes = 0;
};

std::optional<Encoding> parse_encoding(const std::string& name) {
  static const std::map<std::string, Encoding> known{
      {"F16", {'f', 2}}, {"BF16", {'B', 2}}, {"F32", {'f', 4}}, {"F64", {'f', 8}}, {"I8", {'i', 1}},
      {"I16", {'i', 2}}, {"I32", {'i', 4}},  {"I64", {'i', 8}}, {"U8", {'u', 1}},  {"U16", {'u', 2}},
      {"U32", {'u', 4}}, {"U64", {'u', 8}},  {"BOOL", {'u', 1}}};
  if (!known.contains(name)) return std::nullopt;
  return known.at(name);
}

std::vector<Index> whole_numbers(const nlohmann::json& list) {
  if (!list.is_array() || !std::ranges::all_of(list, &nlohmann::json::is_number_integer))
    refuse("its shape or offsets are damaged");
  return list;
}

Tensor read_array(Payload& payload, const Shape& shape, Encoding encoding, const std::vector<Index>& offsets) {
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0] || offsets[1] > payload.bytes ||
      offsets[1] - offsets[0] != element_count(shape) * encoding.bytes) {
    refuse("its offsets ", to_string(offsets), " do not fit its shape ", to_string(shape),
           " and the file; it is truncated or damaged");
  }
  return decode(shape, encoding, [&](std::byte* to, Index count) {
    if (!payload.file.seekg(payload.start + offsets[0]).read(reinterpret_cast<char*>(to), count))
      refuse("it cannot be read");
  });
}

Entry describe(const std::shared_ptr<Payload>& payload, const nlohmann::json& description) {
  try {
    const std::string dtype = description.at("dtype");
    const Shape shape = whole_numbers(description.at("shape"));
    const std::vector<Index> offsets = whole_numbers(description.at("data_offsets"));
    const std::optional<Encoding> encoding = parse_encoding(dtype);
    if (!encoding) {
      const Entry::Kind kind = dtype.starts_with('F') ? Entry::Kind::reals : Entry::Kind::other;
      return Entry::unreadable("its dtype is " + dtype + expected_numbers, kind, shape);
    }
    const auto read = [payload, shape, offsets, stored = *encoding](SizeGuard& guard) {
      guard.admit("it", shape, stored.bytes, false);
      return read_array(*payload, shape, stored, offsets);
    };
    return {.kind = encoding->entry_kind(), .shape = shape, .read = read};
  } catch (const InputError& error) {
    return Entry::unreadable(error.what());
  } catch (const nlohmann::json::exception& error) {
    return Entry::unreadable(std::string("its header is damaged: ") + error.what());
  }
}

}  // namespace

Contents list_safetensors(const std::filesystem::path& path) {
  constexpr Index longest_header = 100'000'000;  // The format's own limit.
  constexpr const char* metadata = "__metadata__";
  const auto payload = std::make_shared<Payload>();
  payload->file.open(path, std::ios::binary);
  Index length = 0;
  payload->file.read(reinterpret_cast<char*>(&length), sizeof length);
  const auto available = static_cast<Index>(std::filesystem::file_size(path) - sizeof length);
  if (length < 0 || length > std::min(longest_header, available)) {
    refuse("its header claims ", length, " bytes; the file has ", available, " more, and the limit is ",
           longest_header);
  }
  std::string text(length, '\0');
  payload->file.read(text.data(), length);
  payload->start = payload->file.tellg();
  payload->bytes = available - length;

  Contents contents;
  try {
    nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& item : header.items()) {
      if (item.key() != metadata) contents.entries[item.key()] = describe(payload, item.value());
    }
    for (const auto& item : header[metadata].items()) {
      const nlohmann::json& value = item.value();
      contents.add_attribute(
          item.key(), value.is_string() ? Entry::of(parse_scalar(value)) : Entry::unreadable("metadata must be text"));
    }
  } catch (const nlohmann::json::exception& error) {
    refuse("its header is damaged: ", error.what());
  }
  return contents;
}

}  // namespace losscheck
