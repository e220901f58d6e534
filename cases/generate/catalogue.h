#pragma once

#include <filesystem>
#include <optional>

#include "cases/generate/recipe.h"

namespace losscheck {

enum class Suite { quick, full, stress };
[[nodiscard]] Suite parse_suite(const std::string& name);

/// Which checks a problem gets, unless the command line names some.
enum class Effort {
  by_size,  ///< Each check, up to its own limit on size.
  all,
  answer,  ///< Only those that judge the answer to the problem as it is given.
};

struct Case {
  std::string family;  ///< The catalogue entry's name.
  std::string name;    ///< With the variant: "ragged/rnnt/modified".
  std::string why;
  Suite suite = Suite::quick;
  std::vector<Dtype> dtypes;  ///< Empty for the run's default.
  Recipe recipe;
  Effort effort = Effort::by_size;
  std::optional<int> seeds{};  ///< By default it follows from the size.

  /// `full` includes `quick`; `stress` stands alone.
  [[nodiscard]] bool is_in(Suite asked) const {
    return suite == asked || (suite == Suite::quick && asked == Suite::full);
  }
};

/// The listed cases, those that are made from the descriptors, and then those of each file.
[[nodiscard]] std::vector<Case> load_catalogue(const std::vector<std::filesystem::path>& files = {});

/// For each pattern, the case of exactly that name, or else those that it matches as a shell pattern, whole or up to
/// a slash. Refuses a pattern that matches none.
[[nodiscard]] std::vector<Case> match_cases(const std::vector<Case>& cases, const std::vector<std::string>& patterns);

}  // namespace losscheck
