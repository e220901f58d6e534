#pragma once

#include "cases/generate/catalogue.h"

/// Cases in which an op's features meet. A candidate may refuse a switch, so a combination counts only in a problem
/// that has no switch on but its own: k switches come with a covering array of the factors that is k less strong.
namespace losscheck {

inline constexpr const char* pair_family = "every_pair";
inline constexpr const char* triple_family = "every_triple";

/// Every pair of features, and every feature under every check.
[[nodiscard]] std::vector<Case> pair_cases(const OpSpec& op);
[[nodiscard]] std::vector<Case> triple_cases(const OpSpec& op);

struct Coverage {
  Index due = 0;  ///< The combinations that are valid.
  Index met = 0;
  Index problems = 0;
};
[[nodiscard]] Coverage pair_coverage(const OpSpec& op);
[[nodiscard]] Coverage triple_coverage(const OpSpec& op);

}  // namespace losscheck
