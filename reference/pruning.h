#pragma once

#include "cases/problem.h"

/// The steps of `prune_ranges` that a judge needs in order to accept another winner of a near tie.
namespace losscheck::reference {

struct StartScore {
  double score;
  double size;  ///< The sum of the sizes of its terms.
};

/// The score of each start 0 .. U + 1 - width, in a frame before the sequence's last.
[[nodiscard]] std::vector<StartScore> start_scores(const Problem& problem, Index width, Index sequence, Index frame);

/// The start of the last frame's window, and of every padded frame's.
[[nodiscard]] Index final_start(const Problem& problem, Index width, Index sequence);

/// Turns the best starts into a band, from the last frame back to the first.
struct BandState {
  Index lowest_later;  ///< The start after "never fall".
  Index reaching;      ///< The start after "never jump".

  /// The state one frame earlier, whose best start is `best`.
  [[nodiscard]] BandState before(Index best, Index largest_step) const {
    const Index lowest = std::min(best, lowest_later);
    return {.lowest_later = lowest, .reaching = std::max(lowest, reaching - largest_step)};
  }
  /// The start after "start at 0".
  [[nodiscard]] Index start(Index frame, Index largest_step) const { return std::min(reaching, largest_step * frame); }
  auto operator<=>(const BandState&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

[[nodiscard]] inline Index largest_step(const Options& options, Index width) {
  return options.rnnt_type == Topology::regular ? width - 1 : 1;
}

}  // namespace losscheck::reference
