#pragma once

#include "reports/pattern.h"

namespace losscheck {

/// Results and known failures of format version 1 name a pattern by its sentence, or by a shell pattern for sentences.
/// This gives the patterns that are meant: at least one.
[[nodiscard]] std::vector<Pattern> patterns_of_version_1(const std::string& sentence);

}  // namespace losscheck
