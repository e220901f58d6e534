#include "harness/judging/conditioning.h"

#include <bit>
#include <cmath>

namespace losscheck {

Conditioning::Conditioning(const Problem& problem, bool measure_rounding)
    : sequences_(problem.sizes().batch),
      unit_roundoff_(facts(working_dtype(problem.dtype())).unit_roundoff),
      is_probability_(problem.is_probability()),
      measure_rounding_(measure_rounding) {
  for (Index b = 0; b < std::ssize(sequences_); ++b) {
    sequences_[b].steps = static_cast<double>(problem.frames(b) + (problem.op == Op::ctc ? 0 : problem.symbols(b)));
  }
}

void Conditioning::arc(Index sequence, double score, double occupancy) {
  Sequence& own = sequences_[sequence];
  own.cost += occupancy * std::abs(score);
  if (!measure_rounding_) return;
  own.mean_score += occupancy * score;
  own.entropy -= occupancy * std::log(occupancy);
  own.arcs.push_back({std::abs(score), occupancy});
}

void Conditioning::row(Index sequence, double occupancy, double offset, std::span<const double> probabilities) {
  if (!measure_rounding_) return;
  std::vector<Weighted> terms;
  terms.reserve(probabilities.size());
  for (const double probability : probabilities) terms.push_back({probability, 1});
  sequences_[sequence].row_rounding += occupancy * (pile(terms, unit_roundoff_) + offset);
}

// Addends within one rounding step of each other are rounded alike, so their errors add up; others add as a random
// walk.
double Conditioning::pile(const std::vector<Weighted>& items, double bin_width) {
  std::vector<Weighted> bins(std::bit_ceil(2 * items.size() + 1), {-1, 0});
  double squares = 0;
  for (const auto& [value, weight] : items) {
    const double bin = std::floor(std::fmin(value / bin_width, 1e300));
    std::size_t slot = std::bit_cast<std::uint64_t>(bin) * 0x9e3779b97f4a7c15U;
    slot = (slot ^ (slot >> 31U)) * 0xbf58476d1ce4e5b9U >> 32U;
    for (slot &= bins.size() - 1; bins[slot].value >= 0 && bins[slot].value != bin;)
      slot = (slot + 1) & (bins.size() - 1);
    const double added = weight * std::fmin(1, value / bin_width);
    squares += added * (2 * bins[slot].weight + added);
    bins[slot] = {bin, bins[slot].weight + added};
  }
  return std::sqrt(squares);
}

double Conditioning::step_rounding(Index sequence, double log_total) const {
  const Sequence& own = sequences_[sequence];
  if (own.steps == 0) return 0;
  // With scores of both signs, partial sums can dwarf the total: bound them by the cost and the paths' entropy.
  const double size = is_probability_ ? -log_total : own.cost + std::abs(log_total - own.mean_score);
  return unit_roundoff_ * (1 + size + own.entropy / own.steps);
}

double Conditioning::inherited(Index sequence, double log_total) const {
  return step_rounding(sequence, log_total) * std::max(2.0, std::sqrt(sequences_[sequence].steps));
}

double Conditioning::drift(Index sequence, double log_total) const {
  const Sequence& own = sequences_[sequence];
  const double step = step_rounding(sequence, log_total);
  return 1.25 * step * (std::sqrt(own.steps) + pile(own.arcs, step) + own.steps / 32) +
         2 * unit_roundoff_ * own.row_rounding;
}

}  // namespace losscheck
