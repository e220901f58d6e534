#include "cases/files/inventory.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <sstream>

#include "cases/errors.h"
#include "cases/files/names.h"

namespace losscheck {
namespace {

/// The other settings are words, and a word might be an entry's name by chance.
bool is_numeric_setting(const std::string& name) {
  return name != "rnnt_type" && std::ranges::count(option_names(), name) > 0;
}

bool is_required(const ArraySpec& array) {
  return !array.optional && (array.role == Role::data || array.role == Role::integer);
}

}  // namespace

Inventory::Inventory(const Document& document, Attributes settings)
    : settings_(std::move(settings)), guard_(document.contents ? document.contents->file_bytes : 0) {
  if (document.contents) {
    entries_ = document.contents->entries;
    pass_over("format_version");
    if (document.text("source").starts_with("losscheck ")) pass_over("source");  // From verify eval.
  } else {
    add_own(document, "");
  }
  if (is_set("group")) enter_group(to_string(settings_.at("group")));
  std::istringstream patterns(is_set("ignore") ? to_string(settings_.at("ignore")) : "");
  for (std::string pattern; std::getline(patterns, pattern);) ignored_.push_back(pattern);
  for (const auto& [name, value] : settings_) {
    if (const auto path = resolve(to_string(value)); path && is_array_name(name)) mapped_.insert(*path);
  }
}

/// A report, or a part of one. Its groups and its other attributes are ours, and say nothing about the problem.
void Inventory::add_own(const Document& group, const std::string& prefix) {
  for (const auto& [name, tensor] : group.arrays) {
    entries_[prefix + name] = Entry::of(tensor);
    if (!prefix.empty()) settled_.insert(prefix + name);
  }
  for (const auto& [name, value] : group.attributes) {
    const std::optional<std::string> standard = standard_name(name);
    if (!standard || is_array_name(*standard)) continue;
    entries_[prefix + name] = Entry::of(value);
    settled_.insert(prefix + name);
  }
  for (const auto& [name, child] : group.groups) add_own(child, prefix + name + "/");
}

/// Flat formats join names with a dot as often as with a slash.
std::optional<std::string> Inventory::group_prefix(std::string group) const {
  if (group.starts_with('/')) group.erase(0, 1);
  if (group.ends_with('/')) group.pop_back();
  for (const std::string& prefix : {group + "/", group + "."}) {
    const auto first = entries_.lower_bound(prefix);
    if (first != entries_.end() && first->first.starts_with(prefix)) return prefix;
  }
  return std::nullopt;
}

void Inventory::enter_group(const std::string& group) {
  const std::optional<std::string> prefix = group_prefix(group);
  if (!prefix) refuse(set_flag("group", group), ": the file holds nothing under that name");
  for (std::size_t end = 0; end < prefix->size(); ++end) {
    if ((*prefix)[end] == prefix->back()) prefixes_.insert(prefixes_.begin(), prefix->substr(0, end + 1));
  }
}

bool Inventory::holds_one_value(const std::string& name) const {
  const std::optional<std::string> path = resolve(name);
  return path && peek(*path);
}

std::optional<std::string> Inventory::resolve(std::string name) const {
  if (entries_.contains(prefixes_.front() + name)) return prefixes_.front() + name;
  if (name.starts_with('/') && !entries_.contains(name)) name.erase(0, 1);
  if (entries_.contains(name)) return name;
  return std::nullopt;
}

bool Inventory::is_ignored(const std::string& path) const {
  return std::ranges::any_of(ignored_, [&](const std::string& pattern) {
    return pattern == path || pattern == local_name(path) ||
           fnmatch(pattern.c_str(), path.c_str(), FNM_LEADING_DIR) == 0;
  });
}

std::string Inventory::local_name(const std::string& path) const {
  return path.starts_with(prefixes_.front()) ? path.substr(prefixes_.front().size()) : path;
}

std::vector<std::string> Inventory::under_known_names(const std::string& standard, const std::string& prefix) const {
  std::vector<std::string> paths;
  for (const std::string& name : names_of(standard)) {
    // Of an array and an attribute with one name, a setting is the attribute.
    const std::string plain = prefix + name;
    std::vector<std::string> forms{"@" + plain, plain};
    if (is_array_name(standard)) std::ranges::reverse(forms);
    for (const std::string& path : forms) {
      if (entries_.contains(path) && !mapped_.contains(path) && !is_ignored(path)) paths.push_back(path);
    }
  }
  return paths;
}

std::string Inventory::choose(const std::string& standard, const std::vector<std::string>& paths,
                              const std::string& prefix) {
  const std::string& first = paths.front();
  if (paths.size() == 1) return first;
  if (first != prefix + standard && first != "@" + prefix + standard) {
    refuse("it holds both ", first, " and ", paths[1], "; add ", set_flag(standard, first), " or ",
           set_flag(standard, paths[1]));
  }
  for (const std::string& other : std::span(paths).subspan(1))
    choices_.push_back(
        fmt::format("read {} and not {}; {} takes that instead", first, other, set_flag(standard, other)));
  return first;
}

/// `loss="ctc"` names a loss, and `symbols` may be a vocabulary.
bool Inventory::may_be_array(const std::string& path) const {
  if (at(path).kind != Entry::Kind::text) return true;
  const std::optional<Scalar> text = peek(path);
  if (!text) return false;
  const std::string words = to_string(*text);
  const bool is_printed_array = words.starts_with('[') || words.starts_with("tensor(") || words.starts_with("array(");
  return is_printed_array || !std::holds_alternative<std::string>(parse_scalar(words));
}

std::optional<std::string> Inventory::find(const ArraySpec& array) {
  if (is_set(array.name)) {
    const std::string name = to_string(settings_.at(array.name));
    if (name == none) return std::nullopt;
    if (holds(name)) return resolve(name);
    if (entries_.empty()) refuse(set_flag(array.name, name), ": the file is empty");
    std::vector<std::string> paths;
    for (const auto& entry : entries_) paths.push_back(entry.first);
    within(set_flag(array.name, name), [&] { refuse_unknown("entry", name, paths); });
  }
  std::vector<std::string> paths = under_known_names(array.name, prefixes_.front());
  const bool has_numbers = std::ranges::any_of(paths, [&](const std::string& path) { return at(path).is_numeric(); });
  // What is no array of numbers gives way to one, or else is taken so that `read` says what is wrong with it.
  std::erase_if(paths, [&](const std::string& path) {
    if (at(path).kind == Entry::Kind::other) return has_numbers && local_name(path) != array.name;
    return !may_be_array(path) && (has_numbers || !is_required(array));
  });
  if (paths.empty()) return std::nullopt;
  return choose(array.name, paths, prefixes_.front());
}

Tensor Inventory::read(const std::string& path, const ArraySpec& as) {
  settled_.insert(path);
  try {
    return at(path).read_array(guard_);
  } catch (const InputError& error) {
    refuse(path, ": ", error.what(), is_required(as) ? "" : ". To do without it, add " + set_flag(as.name, none));
  }
}

std::optional<Tensor> Inventory::listed_integers(const std::string& name) const {
  if (!is_set(name)) return std::nullopt;
  const std::string given = to_string(settings_.at(name));
  const bool starts_as_list = given.find_first_of("[-0123456789") == 0;
  if (!starts_as_list || holds(given)) return std::nullopt;

  std::string spaced = given;
  std::ranges::replace_if(
      spaced, [](char letter) { return letter == ',' || letter == '[' || letter == ']'; }, ' ');
  std::istringstream items(spaced);
  std::vector<double> values;
  for (std::string item; items >> item;) {
    const Scalar value = parse_scalar(item);
    if (!std::holds_alternative<Index>(value))
      refuse(set_flag(name, given), ": ", item, " is no whole number; expected a list such as 1,2,4, or an entry");
    values.push_back(static_cast<double>(std::get<Index>(value)));
  }
  return Tensor::of(Dtype::int64, {std::ssize(values)}, values);
}

Scalar Inventory::read_setting(const std::string& path) {
  settled_.insert(path);
  try {
    return at(path).read_scalar(guard_);
  } catch (const InputError& error) {
    refuse(path, ": ", error.what(), ". If it is unrelated, add ", set_flag("ignore", path));
  }
}

std::optional<Scalar> Inventory::setting(const std::string& name) {
  if (is_set(name)) {
    const Scalar& value = settings_.at(name);
    const bool may_be_entry = std::holds_alternative<std::string>(value) && is_numeric_setting(name);
    const std::optional<std::string> path = may_be_entry ? resolve(to_string(value)) : std::nullopt;
    return path ? read_setting(*path) : value;
  }
  for (const std::string& prefix : prefixes_) {
    const std::vector<std::string> paths = under_known_names(name, prefix);
    if (!paths.empty()) return read_setting(choose(name, paths, prefix));
  }
  return std::nullopt;
}

std::optional<Scalar> Inventory::peek(const std::string& path) const {
  try {
    SizeGuard guard = guard_;
    return at(path).read_scalar(guard);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string Inventory::fault_of(const std::string& path) const {
  try {
    SizeGuard guard = guard_;
    at(path).read(guard);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

void Inventory::pass_over(const std::string& name) { settled_.insert(prefixes_.front() + name); }

std::vector<std::string> Inventory::unread() const {
  std::vector<std::string> paths;
  for (const auto& entry : entries_) {
    if (!settled_.contains(entry.first)) paths.push_back(entry.first);
  }
  return paths;
}

}  // namespace losscheck
