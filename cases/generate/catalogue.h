#pragma once

#include <filesystem>

#include "cases/generate/recipe.h"

namespace losscheck {

enum class Suite { quick, full, stress };
[[nodiscard]] Suite parse_suite(const std::string& name);

struct Case {
  std::string family;  ///< The catalogue entry's name.
  std::string name;    ///< With the variant: "ragged/rnnt/modified".
  std::string why;
  Suite suite = Suite::quick;
  std::vector<Dtype> dtypes;  ///< Empty for the run's default.
  Recipe recipe;

  /// `full` includes `quick`; `stress` stands alone.
  [[nodiscard]] bool is_in(Suite asked) const {
    return suite == asked || (suite == Suite::quick && asked == Suite::full);
  }
};

/// The built-in cases, then those of each file.
[[nodiscard]] std::vector<Case> load_catalogue(const std::vector<std::filesystem::path>& files = {});

/// For each pattern, the case of exactly that name, or else those that it matches as a shell pattern, whole or up to
/// a slash. Refuses a pattern that matches none.
[[nodiscard]] std::vector<Case> match_cases(const std::vector<Case>& cases, const std::vector<std::string>& patterns);

}  // namespace losscheck
