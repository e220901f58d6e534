#include "reports/cause_wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>

namespace losscheck {
namespace {

using Members = std::vector<std::size_t>;
using Triggers = std::vector<Pattern>;

/// For these, a pattern holds of a group with all the details of its members, as in "with this layout or that".
bool gathers_details(PatternId id) { return id == PatternId::only_with_layout || id == PatternId::accepts_bad; }

/// True if what `claim` says holds of a finding with this pattern.
bool bears_out(const Pattern& pattern, const Pattern& claim) {
  if (claim.id == PatternId::constant_factor)
    return pattern.id == claim.id || pattern.id == PatternId::known_factor || pattern.id == PatternId::loss_scale;
  if (claim.id == PatternId::differs_between_runs)
    return pattern.id == claim.id || pattern.id == PatternId::intermittent || pattern.id == PatternId::unsteady;
  const auto has = [&](const std::string& detail) { return std::ranges::count(pattern.details, detail) > 0; };
  return pattern.id == claim.id && (gathers_details(claim.id) || std::ranges::all_of(claim.details, has));
}

Index support_for(const Pattern& claim, const std::vector<Clue>& clues, const Members& members) {
  return std::ranges::count_if(members, [&](std::size_t i) { return bears_out(clues[i].pattern, claim); });
}

/// The members' patterns, each once. Several quantities may equal one factor, so each of those is a claim too.
std::vector<Pattern> claims_of(const std::vector<Clue>& clues, const Members& members) {
  std::vector<Pattern> claims;
  const auto add = [&](const Pattern& claim) {
    if (std::ranges::count(claims, claim) == 0) claims.push_back(claim);
  };
  for (const std::size_t i : members) {
    const Pattern& pattern = clues[i].pattern;
    add(pattern);
    if (pattern.id != PatternId::known_factor) continue;
    for (const std::string& quantity : pattern.details) add({pattern.id, {quantity}});
  }
  return claims;
}

/// The share of a group that must bear a claim out. Mistakes are tested only on small problems, and so need fewer.
double least_share(PatternSort sort) {
  constexpr double for_a_mistake = 0.3;
  constexpr double for_a_symptom = 0.5;
  switch (sort) {
    case PatternSort::mistake: return for_a_mistake;
    case PatternSort::symptom: return for_a_symptom;
    case PatternSort::outputs: return 1;
    default: return 0;
  }
}

/// Higher for a claim that says more.
int weight_of(const Pattern& claim) {
  constexpr std::array from_least{PatternSort::trigger,      PatternSort::outputs, PatternSort::symptom,
                                  PatternSort::circumstance, PatternSort::failure, PatternSort::chance,
                                  PatternSort::mistake};
  return static_cast<int>(std::ranges::find(from_least, sort_of(claim.id)) - from_least.begin());
}

Index largest_passing_size(const Pattern& trigger) { return std::strtoll(trigger.details.back().c_str(), nullptr, 10); }

bool is_threshold(const Pattern& trigger) {
  return (trigger.id == PatternId::from_size || trigger.id == PatternId::past_size) && trigger.details.size() > 1;
}

/// A trigger that holds wherever either of these does, if they are of one sort.
std::optional<Pattern> covering(const Pattern& one, const Pattern& other) {
  if (one == other) return one;
  if (is_threshold(one) && is_threshold(other) && one.details[0] == other.details[0]) {
    const Index passing = std::min(largest_passing_size(one), largest_passing_size(other));
    return Pattern{PatternId::past_size, {one.details[0], std::to_string(passing)}};
  }
  const std::set ids{one.id, other.id};
  if (ids == std::set{PatternId::only_repeated_label, PatternId::only_label_twice_in_a_row})
    return Pattern{PatternId::only_repeated_label};
  if (ids == std::set{PatternId::only_shorter_than_arrays}) return Pattern{one.id};
  if (ids == std::set{PatternId::only_large_together}) return one;
  if (ids == std::set{PatternId::only_high_label})
    return largest_passing_size(one) < largest_passing_size(other) ? one : other;
  if (ids == std::set{PatternId::only_in_dtype}) {
    Pattern both = one;
    for (const std::string& dtype : other.details) {
      if (std::ranges::count(both.details, dtype) == 0) both.details.push_back(dtype);
    }
    return both;
  }
  return std::nullopt;
}

Triggers shared_by(const Triggers& one, const Triggers& other) {
  Triggers shared;
  for (const Pattern& trigger : one) {
    for (const Pattern& counterpart : other) {
      const std::optional<Pattern> both = covering(trigger, counterpart);
      if (!both) continue;
      shared.push_back(*both);
      break;
    }
  }
  return shared;
}

/// Sets of triggers, of which each member that has any has one whole.
std::vector<Triggers> alternatives_of(const std::vector<Clue>& clues, const Members& members) {
  std::vector<Triggers> alternatives;
  for (const std::size_t i : members) {
    const Triggers& triggers = clues[i].triggers;
    if (triggers.empty()) continue;
    if (triggers.front().id == PatternId::any_input) return {triggers};
    const auto related =
        std::ranges::find_if(alternatives, [&](const Triggers& known) { return !shared_by(known, triggers).empty(); });
    if (related == alternatives.end())
      alternatives.push_back(triggers);
    else
      *related = shared_by(*related, triggers);
  }
  return alternatives;
}

/// Empty if the triggers are too various to say anything.
std::string condition_of(const std::vector<Triggers>& alternatives, bool exclusive) {
  constexpr std::size_t most_alternatives = 3;
  if (alternatives.size() > most_alternatives) return "";
  std::vector<std::string> phrases;
  for (const Triggers& triggers : alternatives) {
    if (triggers.front().id != PatternId::any_input)
      phrases.push_back(sentence_of(triggers, exclusive && phrases.empty(), {}));
  }
  return fmt::format("{}", fmt::join(phrases, ", or "));
}

}  // namespace

bool is_about_size(PatternId trigger) {
  using enum PatternId;
  constexpr std::array all{from_size,           past_size,       only_large_together, only_off_multiples,
                           only_periodic_sizes, only_exact_size, only_large_problems, only_high_label};
  return std::ranges::count(all, trigger) > 0;
}

Pattern best_pattern(const std::vector<Clue>& clues, const std::vector<std::size_t>& members) {
  Pattern best;
  std::tuple<int, Index, bool, std::size_t> best_rank{-1, 0, false, 0};
  for (const Pattern& claim : claims_of(clues, members)) {
    const Index support = support_for(claim, clues, members);
    const double needed = least_share(sort_of(claim.id)) * static_cast<double>(members.size());
    const bool is_vague = claim.id == PatternId::constant_factor || claim.id == PatternId::differs_between_runs;
    const std::tuple rank(weight_of(claim), support, !is_vague, claim.details.size());
    if (static_cast<double>(support) < needed || rank <= best_rank) continue;
    best = claim;
    best_rank = rank;
  }
  if (!gathers_details(best.id)) return best;
  for (const Pattern& claim : claims_of(clues, members)) {
    const bool is_new =
        claim.id == best.id && !claim.details.empty() && std::ranges::count(best.details, claim.details[0]) == 0;
    if (is_new) best.details.push_back(claim.details[0]);
  }
  return best;
}

Cause describe_cause(const std::vector<Clue>& clues, const std::vector<std::size_t>& members, bool is_alone) {
  Cause cause{.members = members, .pattern = best_pattern(clues, members)};
  const std::vector<Triggers> alternatives = alternatives_of(clues, members);
  if (alternatives.size() == 1) cause.triggers = alternatives.front();
  const Index untried = std::ranges::count_if(members, [&](std::size_t i) { return clues[i].triggers.empty(); });
  cause.exclusive = is_alone && untried == 0 && !clues[members.front()].stored;

  const auto in_so_many = [&](const std::string& phrase, Index count) {
    if (phrase.empty() || count == std::ssize(members)) return phrase;
    return fmt::format("{} (in {} of them)", without_only(phrase), count);
  };
  const std::string condition = in_so_many(condition_of(alternatives, cause.exclusive), std::ssize(members) - untried);
  const bool is_described = cause.pattern.id != PatternId::undiagnosed;
  const std::string effect = in_so_many(sentence_of(cause.pattern), support_for(cause.pattern, clues, members));
  if (condition.empty())
    cause.sentence = is_described ? effect : sentence_of(cause.pattern);
  else
    cause.sentence = is_described ? condition + "; " + effect : condition;
  return cause;
}

}  // namespace losscheck
