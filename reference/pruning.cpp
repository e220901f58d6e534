#include "reference/pruning.h"

#include "cases/transform.h"
#include "reference/sequence.h"

namespace losscheck::reference {

std::vector<StartScore> start_scores(const Problem& problem, Index width, Index sequence, Index frame) {
  const Shape& shape = problem[names::blank_occupancy].shape();
  const Index row = sequence * shape[1] + frame;
  const auto symbols = static_cast<std::size_t>(problem.symbols(sequence));
  Eigen::ArrayXd blank = Eigen::ArrayXd::Zero(shape[2]);
  Eigen::ArrayXd entering = Eigen::ArrayXd::Zero(shape[2]);
  problem[names::blank_occupancy].read(row * shape[2], {blank.data(), symbols + 1});
  problem[names::symbol_occupancy].read(row * (shape[2] - 1), {entering.data() + 1, symbols});

  std::vector<StartScore> scores(shape[2] + 1 - width);
  for (Index s = 0; s < std::ssize(scores); ++s) {
    StartScore window{.score = -entering[s], .size = std::abs(entering[s])};
    for (Index u = s; u < s + width; ++u) {
      window.score += blank[u];
      window.size += std::abs(blank[u]);
    }
    if (std::isnan(window.score)) window = {.score = -std::numeric_limits<double>::infinity(), .size = 0};
    scores[s] = window;
  }
  return scores;
}

Index final_start(const Problem& problem, Index width, Index sequence) {
  return std::max<Index>(problem.symbols(sequence) + 1 - width, 0);
}

void solve_ranges(const Problem& problem, const Request& /*request*/, Answer& answer) {
  const Sizes sizes = problem.sizes();
  const Index step = largest_step(problem.options, sizes.width);
  std::vector<Index> starts(sizes.batch * sizes.frames);
  for_each_sequence(problem, [&](Index b) {
    const Index last = final_start(problem, sizes.width, b);
    BandState state{.lowest_later = last, .reaching = last};
    for (Index t = sizes.frames - 1; t >= 0; --t) {
      if (t < problem.frames(b) - 1) {
        const std::vector<StartScore> scores = start_scores(problem, sizes.width, b, t);
        const Index best = std::ranges::max_element(scores, {}, &StartScore::score) - scores.begin();
        state = state.before(best, step);
      }
      starts[b * sizes.frames + t] = state.start(t, step);
    }
  });
  answer.outputs[names::ranges] = ranges_from_starts(starts, sizes.batch, sizes.frames, sizes.width);
}

}  // namespace losscheck::reference
