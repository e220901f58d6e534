#pragma once

#include <optional>

#include "harness/diagnosis/survey.h"

/// Each hypothesis tests one explanation of a wrong loss on the numbers, and gives nothing if it does not hold.
/// diagnosis.cpp has the order in which they are tried.
namespace losscheck::hypotheses {

/// A pattern, with this problem's particulars.
struct Match {
  Pattern pattern;
  std::string evidence{};
};
using Guess = std::optional<Match>;

[[nodiscard]] inline Match match(PatternId id, std::string evidence = "") { return {{id}, std::move(evidence)}; }

// Where the wrong elements lie: hypotheses_of_place.cpp.
Guess unwritten(const Survey& survey);
Guess only_padding(const Survey& survey);
Guess past_boundary(const Survey& survey);

// Which sequences are wrong: hypotheses_of_sequence.cpp.
Guess infeasible(const Survey& survey);
Guess neighbours(const Survey& survey);
Guess edge_sequences(const Survey& survey);
Guess large_problems(const Survey& survey);
Guess common_features(const Survey& survey);

// What the wrong values are: hypotheses_of_value.cpp.
Guess marginal(const Survey& survey);
Guess softmax_term(const Survey& survey);
Guess other_problem(const Survey& survey);
Guess constant_factor(const Survey& survey);
Guess not_finite(const Survey& survey);
Guess rounded(const Survey& survey);
Guess rounded_to_half(const Survey& survey);

}  // namespace losscheck::hypotheses
