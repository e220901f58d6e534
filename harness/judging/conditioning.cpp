#include "harness/judging/conditioning.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory_resource>
#include <unordered_map>

namespace losscheck {
namespace {

using Addend = Conditioning::Addend;

constexpr std::size_t bytes_per_group = 40;  ///< A node and its bucket. More is taken if it is needed.

// The CUDA programming guide bounds __logf by 2^-21.41 from 0.5 to 2, and __expf by 2 ulps near 0. Inside
// log(1 + exp(x)), at most half of the second is left.
constexpr double fast_log_error = 3.59e-7;
constexpr double fast_exp_error = 0x1p-23;

/// The error of a sum whose every addition rounds by up to `step`, in units of `step`.
///
/// Addends within one step of each other are rounded alike, so their errors add up. Those of different groups add as
/// a random walk. An addend that is smaller than a step cannot lose more than itself.
double correlated_rounding(const std::vector<Addend>& addends, double step) {
  // This runs on every row of the logits, where sorting them, or a map on the heap, would outweigh the reference.
  std::pmr::monotonic_buffer_resource memory((addends.size() + 1) * bytes_per_group);
  std::pmr::unordered_map<std::uint64_t, double> groups(addends.size(), &memory);
  double below_one_step = 0;
  for (const Addend& addend : addends) {
    const double steps = addend.value / step;
    if (steps < 1)
      below_one_step += addend.weight * steps;
    else
      groups[std::bit_cast<std::uint64_t>(std::floor(steps))] += addend.weight;
  }
  double squares = below_one_step * below_one_step;
  for (const auto& group : groups) squares += group.second * group.second;
  return std::sqrt(squares);
}

}  // namespace

Conditioning::Conditioning(const Problem& problem, bool measure_rounding, Dtype working)
    : sequences_(problem.sizes().batch),
      working_(working),
      unit_roundoff_(facts(working).unit_roundoff),
      is_probability_(problem.keeps(Law::not_negative)),
      measure_rounding_(measure_rounding) {
  const Lattice& lattice = spec(problem.op).lattice;
  for (Index b = 0; b < std::ssize(sequences_); ++b)
    sequences_[b].steps = static_cast<double>(lattice.steps(problem.frames(b), problem.symbols(b)));
}

void Conditioning::arc(Index sequence, double score, double occupancy) {
  Sequence& own = sequences_[sequence];
  own.cost += occupancy * std::abs(score);
  if (!measure_rounding_) return;
  own.mean_score += occupancy * score;
  own.entropy -= occupancy * std::log(occupancy);
  own.arcs.push_back({.value = std::abs(score), .weight = occupancy});
}

void Conditioning::row(Index sequence, double occupancy, double offset, std::span<const double> probabilities) {
  if (!measure_rounding_) return;
  std::vector<Addend> terms;
  terms.reserve(probabilities.size());
  for (const double probability : probabilities) terms.push_back({.value = probability, .weight = 1});
  sequences_[sequence].softmax_rounding += occupancy * (correlated_rounding(terms, unit_roundoff_) + offset);
}

double Conditioning::step_rounding(Index sequence, double log_total) const {
  const Sequence& own = sequences_[sequence];
  if (own.steps == 0) return 0;
  // With scores of both signs, partial sums can dwarf the total: bound them by the cost and the paths' entropy.
  const double size = is_probability_ ? -log_total : own.cost + std::abs(log_total - own.mean_score);
  return unit_roundoff_ * (1 + size + own.entropy / own.steps);
}

double Conditioning::complement_rounding(Index sequence, double log_total) const {
  constexpr double fewest_roundings = 2;
  return step_rounding(sequence, log_total) * std::max(fewest_roundings, std::sqrt(sequences_[sequence].steps));
}

double Conditioning::drift(Index sequence, double log_total) const {
  constexpr double safety_margin = 1.25;
  constexpr double steps_per_biased_rounding = 32;
  constexpr double roundings_per_softmax = 2;
  const Sequence& own = sequences_[sequence];
  const double step = step_rounding(sequence, log_total);

  const double random_walk = std::sqrt(own.steps);
  const double equal_addends = correlated_rounding(own.arcs, step);
  const double log1p_bias = own.steps / steps_per_biased_rounding;
  const double softmax_rounding = roundings_per_softmax * unit_roundoff_ * own.softmax_rounding;
  const double fast_math = working_ == Dtype::float32 ? own.steps * (fast_log_error + fast_exp_error) : 0;
  return safety_margin * step * (random_walk + equal_addends + log1p_bias) + softmax_rounding + fast_math;
}

}  // namespace losscheck
