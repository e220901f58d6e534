#pragma once

#include <toml++/toml.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "cases/errors.h"

namespace losscheck {

/// The tables of a TOML document that holds nothing but `[[name]]` entries.
inline std::vector<toml::table> toml_entries(const std::string& text, const std::string& name) {
  toml::table document;
  try {
    document = toml::parse(text);
  } catch (const toml::parse_error& error) {
    refuse("line ", error.source().begin.line, ": ", error.description());
  }
  std::vector<toml::table> entries;
  for (auto& [key, value] : document) {
    if (key != name || !value.is_array_of_tables())
      refuse("found '", key.str(), "'; expected only [[", name, "]] entries");
    for (toml::node& entry : *value.as_array()) entries.push_back(std::move(*entry.as_table()));
  }
  return entries;
}

inline std::vector<toml::table> toml_file_entries(const std::filesystem::path& path, const std::string& name) {
  const std::ifstream file(path, std::ios::binary);
  if (!file || !std::filesystem::is_regular_file(path)) refuse("no such file, or it cannot be read");
  std::ostringstream text;
  text << file.rdbuf();
  return toml_entries(text.str(), name);
}

}  // namespace losscheck
