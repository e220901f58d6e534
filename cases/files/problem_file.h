#pragma once

#include <optional>

#include "cases/files/document.h"
#include "cases/files/names.h"
#include "cases/problem.h"

namespace losscheck {

/// Reports carry this version. A file with a later one is refused.
constexpr Index format_version = 2;
void require_known_version(const Document& document);

/// A problem as someone saved it, brought into the standard form.
struct Dump {
  Problem problem;
  Arrays outputs;  ///< Those that the file holds.
  /// If the stored loss is one number: each sequence's weight in it.
  std::optional<std::vector<double>> reduction;
  /// How the file was read, wherever that is not the standard form, and what was not read.
  std::vector<std::string> notes;
};

/// Reads and validates a problem. `settings` supplies or overrides attributes, and names entries. What is ambiguous is
/// refused, with the setting that would decide it. Without `with_outputs`, stored outputs are not looked at.
[[nodiscard]] Dump to_dump(const Document& document, const Attributes& settings = {}, bool with_outputs = false);

/// The standard form.
[[nodiscard]] Document to_document(const Problem& problem, const Arrays& outputs = {});

/// From `NAME=VALUE` arguments.
[[nodiscard]] Attributes parse_settings(const std::vector<std::string>& assignments);

/// For one of two files that are compared: `settings`, without those that name what only the other file holds.
[[nodiscard]] Attributes settings_for(const Document& document, const Document& other, Attributes settings);

}  // namespace losscheck
