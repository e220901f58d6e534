#pragma once

#include <algorithm>
#include <array>
#include <set>
#include <sstream>
#include <string>

#include "cases/errors.h"

/// Enumerations that are stored in files. Each value has an id, which never changes once it is released.
namespace losscheck {

/// A specialisation has `noun`, which names the enumeration in an error, and `ids`, in the order of its values.
template <typename Enum>
struct Ids;

template <typename Enum>
concept HasIds = requires {
  Ids<Enum>::ids;
};

template <HasIds Enum>
[[nodiscard]] std::string id_of(Enum value) {
  return Ids<Enum>::ids.at(static_cast<std::size_t>(value));
}

template <HasIds Enum>
[[nodiscard]] Enum parse_id(const std::string& id) {
  const auto& ids = Ids<Enum>::ids;
  const auto found = std::ranges::find(ids, id);
  if (found == ids.end()) refuse_unknown(Ids<Enum>::noun, id, {ids.begin(), ids.end()});
  return static_cast<Enum>(found - ids.begin());
}

/// "same_bits,any_layout"
template <HasIds Enum>
[[nodiscard]] std::string to_string(const std::set<Enum>& values) {
  std::string text;
  for (const Enum value : values) text += (text.empty() ? "" : ",") + id_of(value);
  return text;
}

/// From a list with commas or spaces.
template <HasIds Enum>
[[nodiscard]] std::set<Enum> parse_ids(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::set<Enum> values;
  std::istringstream list(text);
  for (std::string id; list >> id;) values.insert(parse_id<Enum>(id));
  return values;
}

template <HasIds Enum>
[[nodiscard]] std::set<Enum> all_values() {
  std::set<Enum> all;
  for (const char* id : Ids<Enum>::ids) all.insert(parse_id<Enum>(id));
  return all;
}

}  // namespace losscheck
