#pragma once

#include <optional>
#include <set>

#include "cases/files/contents.h"
#include "cases/files/document.h"
#include "cases/ops.h"

namespace losscheck {

/// Finds a problem's arrays and settings in a file, as `--set` directs, and remembers what it has read.
class Inventory {
 public:
  /// As an array's entry, this says that the file has none.
  static constexpr const char* none = "none";

  Inventory(const Document& document, Attributes settings);

  /// The path of the entry that holds `array`.
  [[nodiscard]] std::optional<std::string> find(const ArraySpec& array);
  [[nodiscard]] Tensor read(const std::string& path, const ArraySpec& as);
  /// The whole numbers that `--set NAME=0,1,2` lists, if that names no entry.
  [[nodiscard]] std::optional<Tensor> listed_integers(const std::string& name) const;
  /// From the command line, or else from the file.
  [[nodiscard]] std::optional<Scalar> setting(const std::string& name);
  /// For a message. It does not count as read.
  [[nodiscard]] std::optional<Scalar> peek(const std::string& path) const;
  /// Why an entry that is neither numbers nor text cannot be read.
  [[nodiscard]] std::string fault_of(const std::string& path) const;

  [[nodiscard]] bool is_set(const std::string& name) const { return settings_.contains(name); }
  /// True if the problem's own group has an entry of that name, or if the file has one at that path.
  [[nodiscard]] bool holds(const std::string& name) const { return resolve(name).has_value(); }
  [[nodiscard]] bool holds_one_value(const std::string& name) const;
  /// True if the file has an entry or a group at `path`.
  [[nodiscard]] bool has_path(const std::string& path) const { return holds(path) || group_prefix(path); }
  /// True if `--set ignore` names it.
  [[nodiscard]] bool is_ignored(const std::string& path) const;
  /// `path`, without the problem's own group.
  [[nodiscard]] std::string local_name(const std::string& path) const;
  [[nodiscard]] const Entry& at(const std::string& path) const { return entries_.at(path); }

  /// Keeps an entry that needs no reading out of `unread`.
  void pass_over(const std::string& name);
  /// The paths, but for what losscheck itself wrote beside the problem.
  [[nodiscard]] std::vector<std::string> unread() const;
  /// Which entry was taken, wherever another has a name for the same thing.
  [[nodiscard]] const std::vector<std::string>& choices() const { return choices_; }

 private:
  void add_own(const Document& group, const std::string& prefix);
  [[nodiscard]] std::optional<std::string> group_prefix(std::string group) const;
  void enter_group(const std::string& group);
  [[nodiscard]] std::optional<std::string> resolve(std::string name) const;
  [[nodiscard]] std::vector<std::string> under_known_names(const std::string& standard,
                                                           const std::string& prefix) const;
  std::string choose(const std::string& standard, const std::vector<std::string>& paths, const std::string& prefix);
  [[nodiscard]] bool may_be_array(const std::string& path) const;
  Scalar read_setting(const std::string& path);

  Attributes settings_;
  std::map<std::string, Entry> entries_;
  SizeGuard guard_;
  /// The problem's group and its separator, then that group's ancestors, and last the root.
  std::vector<std::string> prefixes_{""};
  std::vector<std::string> ignored_;
  std::set<std::string> mapped_;
  std::set<std::string> settled_;
  std::vector<std::string> choices_;
};

}  // namespace losscheck
