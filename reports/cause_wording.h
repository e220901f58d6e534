#pragma once

#include "reports/causes.h"

/// What is true of a whole group of clues. `members` holds indices of `clues`, and is not empty.
namespace losscheck {

[[nodiscard]] bool is_about_size(PatternId trigger);

/// The most telling pattern that enough of them have for it to be no coincidence.
[[nodiscard]] Pattern best_pattern(const std::vector<Clue>& clues, const std::vector<std::size_t>& members);

/// `is_alone` says that the candidate has no failure outside the group.
[[nodiscard]] Cause describe_cause(const std::vector<Clue>& clues, const std::vector<std::size_t>& members,
                                   bool is_alone);

}  // namespace losscheck
