// The arguments of --set.
#include <algorithm>

#include "cases/errors.h"
#include "cases/files/inventory.h"
#include "cases/files/problem_file.h"

namespace losscheck {

Attributes parse_settings(const std::vector<std::string>& assignments) {
  std::vector<std::string> known{"group", "ignore"};
  known.insert(known.end(), setting_names().begin(), setting_names().end());
  known.insert(known.end(), array_names().begin(), array_names().end());
  Attributes settings;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) refuse("--set ", assignment, ": expected NAME=VALUE, such as blank=0");
    const std::string name = assignment.substr(0, equals);
    if (std::ranges::count(known, name) == 0) refuse_unknown("setting", name, known);
    const std::string value = assignment.substr(equals + 1);
    if (name == "ignore" && settings.contains(name)) {
      std::get<std::string>(settings[name]) += "\n" + value;  // A pattern to a line.
    } else {
      const bool is_path = std::ranges::count(setting_names(), name) == 0;
      settings[name] = is_path ? value : parse_scalar(value);
    }
  }
  return settings;
}

Attributes settings_for(const Document& document, const Document& other, Attributes settings) {
  const auto holds = [](const Document& file, const std::string& path) { return Inventory(file, {}).has_path(path); };
  const std::string group = settings.contains("group") ? to_string(settings.at("group")) + "/" : "";
  std::erase_if(settings, [&](const auto& setting) {
    if (setting.first != "group" && !is_array_name(setting.first)) return false;
    const std::string path = to_string(setting.second);
    const auto is_in = [&](const Document& file) { return holds(file, path) || holds(file, group + path); };
    return !is_in(document) && is_in(other);
  });
  return settings;
}

}  // namespace losscheck
