#include <algorithm>
#include <cmath>
#include <set>

#include "harness/judging/compare.h"
#include "reference/pruning.h"

namespace losscheck {
namespace {

/// The starts that rounding could make the best one.
std::vector<Index> near_best_starts(const Subject& subject, Index width, Index b, Index t) {
  const Problem& problem = subject.problem;
  const std::vector<reference::StartScore> scores = reference::start_scores(problem, width, b, t);
  // Wide enough for a sum of the window, or for the difference of two running sums over the frame.
  double frame_size = 0;
  for (std::size_t s = 0; s < scores.size(); s += width) frame_size += scores[s].size;
  const double rounding =
      facts(subject.working()).unit_roundoff * (static_cast<double>(width) + 4) * (frame_size + scores.back().size);
  const double best = std::ranges::max(scores, {}, &reference::StartScore::score).score;
  std::vector<Index> starts;
  for (Index s = 0; s < std::ssize(scores); ++s) {
    if (!(scores[s].score < best - 2 * rounding)) starts.push_back(s);
  }
  return starts;
}

/// True if some choice among the near-best starts leads to exactly `starts`.
bool is_reachable(const Subject& subject, const Sizes& sizes, Index b, const std::vector<Index>& starts) {
  const Problem& problem = subject.problem;
  const Index step = reference::largest_step(problem.options, sizes.width);
  const Index last = reference::final_start(problem, sizes.width, b);
  std::set<reference::BandState> states{{last, last}};
  for (Index t = sizes.frames - 1; t >= 0; --t) {
    const std::vector<Index> choices =
        t < problem.frames(b) - 1 ? near_best_starts(subject, sizes.width, b, t) : std::vector{last};
    std::set<reference::BandState> earlier;
    for (const reference::BandState& state : states) {
      for (const Index choice : choices) {
        const reference::BandState next = state.before(choice, step);
        if (next.start(t, step) == starts[t]) earlier.insert(next);
        if (choice >= state.lowest_later) break;  // Higher starts all have the same effect.
      }
    }
    if (earlier.empty()) return false;
    states = std::move(earlier);
  }
  return true;
}

/// True if the windows hold a path. It follows the interval of positions that can be reached at the start of each
/// frame.
bool is_connected(const Problem& problem, Index width, Index b, const std::vector<Index>& starts) {
  const Topology topology = problem.options.rnnt_type;
  Index low = 0;
  Index high = 0;
  for (Index t = 0; t < problem.frames(b); ++t) {
    const Index top = starts[t] + width - 1;
    low = std::max(low, starts[t]);
    high = std::min(high, top);
    if (low > high) return false;
    // A regular path climbs within the frame, and any other by one at its end. A constrained one must stay inside.
    if (topology == Topology::regular) high = top;
    if (topology == Topology::modified) high = high + 1;
    if (topology == Topology::constrained) high = std::min(high + 1, top);
  }
  return low <= problem.symbols(b) && problem.symbols(b) <= high;
}

}  // namespace

OutputErrors compare_ranges(const Subject& subject, const Tensor& got, const Tensor& expected) {
  const Problem& problem = subject.problem;
  const Sizes sizes = problem.sizes();
  const Index per_sequence = sizes.frames * sizes.width;
  Tensor allowed(Dtype::float32, expected.shape());
  Tensor accepted = expected.clone();
  for (Index b = 0; b < sizes.batch; ++b) {
    std::vector<Index> starts;
    std::vector<Index> best_starts;
    bool consecutive = true;
    for (Index i = b * per_sequence; i < (b + 1) * per_sequence; ++i) {
      const double position = got.get(i);
      if (i % sizes.width == 0) {
        starts.push_back(std::abs(position) < 0x1p31 ? static_cast<Index>(position) : -1);
        best_starts.push_back(expected.integer(i));
      }
      consecutive = consecutive && position == static_cast<double>(starts.back() + i % sizes.width);
    }
    if (!consecutive || starts == best_starts || !is_reachable(subject, sizes, b, starts)) continue;
    if (is_connected(problem, sizes.width, b, best_starts) && !is_connected(problem, sizes.width, b, starts)) continue;
    for (Index i = b * per_sequence; i < (b + 1) * per_sequence; ++i) accepted.set(i, got.get(i));
  }
  return compare(got, accepted, allowed, HUGE_VAL);
}

}  // namespace losscheck
