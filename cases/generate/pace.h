#pragma once

#include "cases/generate/recipe.h"

namespace losscheck {

/// How fast a path can emit symbols under a recipe's op, options, durations and range width.
class Pace {
 public:
  explicit Pace(const Recipe& recipe);

  /// For each label, the first frame in which a path can emit it.
  [[nodiscard]] std::vector<Index> earliest_frames(const std::vector<Index>& labels) const;
  /// At least 1.
  [[nodiscard]] Index fewest_frames(const std::vector<Index>& labels) const;

 private:
  Index for_one_ = 1;     ///< The frames that a target of one symbol needs.
  Index for_next_ = 1;    ///< Those that each further symbol adds,
  Index for_repeat_ = 1;  ///< and each that equals the one before.
  Index per_frame_ = 0;   ///< The most symbols that a frame's window holds; 0 for no limit.
};

}  // namespace losscheck
