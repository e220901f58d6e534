#pragma once

#include <optional>

#include "cases/files/document.h"
#include "cases/problem.h"

namespace losscheck {

/// Reports carry this version. A file with a later one is refused.
constexpr Index format_version = 1;
void require_known_version(const Document& document);

/// A problem as someone saved it, brought into the standard form.
struct Dump {
  Problem problem;
  Arrays outputs;  ///< Those that the file holds.
  /// If the stored loss is one number: each sequence's weight in it.
  std::optional<std::vector<double>> reduction;
  /// How the file was read, wherever that is not the standard form.
  std::vector<std::string> notes;
};

/// Reads and validates a problem. `settings` supplies or overrides attributes. What is ambiguous is refused, with the
/// setting that would decide it. Without `with_outputs`, stored outputs are not looked at.
[[nodiscard]] Dump to_dump(const Document& document, const Attributes& settings = {}, bool with_outputs = false);

/// The standard form.
[[nodiscard]] Document to_document(const Problem& problem, const Arrays& outputs = {});

/// From `NAME=VALUE` arguments.
[[nodiscard]] Attributes parse_settings(const std::vector<std::string>& assignments);

}  // namespace losscheck
