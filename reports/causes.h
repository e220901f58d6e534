#pragma once

#include <string>
#include <vector>

#include "reports/finding.h"

/// Which divergences come from one fault, and what can be said of all of them.
namespace losscheck {

/// In a suite, the usual mistakes are tried on sequences of up to this cost. Smaller problems show them too.
constexpr double largest_cost_for_mistakes = 1e5;

/// What one divergence contributes.
struct Clue {
  std::string candidate;
  std::string known_reason{};
  std::string op{};
  Pattern pattern{};
  std::vector<Pattern> triggers{};
  Assumptions excuse{};
  std::string message{};
  bool large = false;   ///< The usual mistakes may not have been tried on it.
  bool stored = false;  ///< It is about a dump, on which no experiment can be made.
};

struct Cause {
  std::vector<std::size_t> members;  ///< Indices of clues.
  Pattern pattern{};                 ///< The one that describes them best.
  std::vector<Pattern> triggers{};   ///< Those that they share.
  bool exclusive = false;            ///< Experiments showed these, and the candidate has no failure without them.
  std::string sentence{};
};

/// Each clue is in one cause.
[[nodiscard]] std::vector<Cause> find_causes(std::vector<Clue> clues);

/// The first line of a finding's message or details that says what was wrong, and not which call it was.
[[nodiscard]] std::string gist_of(const std::string& details);

/// Empty for a wrong value. Otherwise it tells apart the failures that cannot be one: for an error, by its words.
[[nodiscard]] std::string manner_of(const Pattern& pattern, const std::string& message);

}  // namespace losscheck
