// .safetensors: the length of a JSON header, that header, and then the raw elements.
#include <fstream>
#include <nlohmann/json.hpp>

#include "cases/errors.h"
#include "cases/files/formats.h"

namespace losscheck {
namespace {

Encoding parse_encoding(const std::string& name) {
  static const std::map<std::string, Encoding> known{
      {"F16", {'f', 2}}, {"BF16", {'B', 2}}, {"F32", {'f', 4}}, {"F64", {'f', 8}}, {"I8", {'i', 1}},
      {"I16", {'i', 2}}, {"I32", {'i', 4}},  {"I64", {'i', 8}}, {"U8", {'u', 1}},  {"U16", {'u', 2}},
      {"U32", {'u', 4}}, {"U64", {'u', 8}},  {"BOOL", {'u', 1}}};
  if (!known.contains(name)) refuse("its dtype is ", name, "; expected integers, or floats of 16 to 64 bits");
  return known.at(name);
}

std::vector<Index> whole_numbers(const nlohmann::json& list) {
  if (!list.is_array() || !std::ranges::all_of(list, &nlohmann::json::is_number_integer))
    refuse("its shape or offsets are damaged");
  return list;
}

}  // namespace

Document read_safetensors(const std::filesystem::path& path, SizeGuard& guard) {
  constexpr Index longest_header = Index{1} << 20U;
  std::ifstream file(path, std::ios::binary);
  Index length = 0;
  file.read(reinterpret_cast<char*>(&length), sizeof length);
  const auto available = static_cast<Index>(std::filesystem::file_size(path)) - 8;
  if (length < 0 || length > std::min(longest_header, available)) {
    refuse("its header claims ", length, " bytes; the file has ", available, " more, and the limit is ",
           longest_header);
  }
  std::string text(length, '\0');
  file.read(text.data(), length);

  Document document;
  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__") {
        for (const auto& setting : item.value().items())
          document.attributes[setting.key()] = parse_scalar(setting.value());
        continue;
      }
      document.arrays[item.key()] = within(item.key(), [&] {
        const Encoding encoding = parse_encoding(item.value().at("dtype"));
        const Shape shape = whole_numbers(item.value().at("shape"));
        const std::vector<Index> offsets = whole_numbers(item.value().at("data_offsets"));
        guard.admit("it", shape, encoding.bytes, false);
        if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0] || offsets[1] > available - length ||
            offsets[1] - offsets[0] != element_count(shape) * encoding.bytes) {
          refuse("its offsets ", to_string(offsets), " do not fit its shape ", to_string(shape),
                 " and the file; it is truncated or damaged");
        }
        return decode(shape, encoding, [&](std::byte* to, Index count) {
          if (!file.seekg(8 + length + offsets[0]).read(reinterpret_cast<char*>(to), count))
            refuse("it cannot be read");
        });
      });
    }
  } catch (const nlohmann::json::exception& error) {
    refuse("its header is damaged: ", error.what());
  }
  return document;
}

}  // namespace losscheck
