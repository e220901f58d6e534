#pragma once

#include "harness/diagnosis/features.h"

namespace losscheck {

/// What a failure was seen to need.
struct Needs {
  std::vector<Feature> features{};  ///< Without any one of them, and with all else as it was, the failure goes.
  bool any_input = false;           ///< It needs nothing: the plainest problem fails too.
  bool earlier_calls = false;       ///< It needs state that they leave.
  std::string experiment{};         ///< For a person.

  [[nodiscard]] std::vector<Pattern> triggers() const;
};

/// Takes from the problem every feature and size that the failure can do without, and then tests what is left.
[[nodiscard]] Needs search_triggers(Experiment& experiment);

}  // namespace losscheck
