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
  if (claim.id == PatternId::half_precision_stage)
    return pattern.id == claim.id ||
           (pattern.id == PatternId::only_as_precise_as && pattern.details != std::vector<std::string>{"float32"});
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

/// Whether enough of the group bears the claim out. Mistakes are tested on small problems only.
bool is_borne_out(const Pattern& claim, const std::vector<Clue>& clues, Members members) {
  const PatternSort sort = sort_of(claim.id);
  const auto is_large = [&](std::size_t i) { return clues[i].large; };
  if (sort == PatternSort::mistake && !std::ranges::all_of(members, is_large)) std::erase_if(members, is_large);
  const Index support = support_for(claim, clues, members);
  if (sort == PatternSort::outputs) return support == std::ssize(members);
  return (sort != PatternSort::mistake && sort != PatternSort::symptom) || 2 * support > std::ssize(members);
}

/// Higher for a claim that says more.
int weight_of(const Pattern& claim) {
  constexpr std::array from_least{PatternSort::trigger,      PatternSort::outputs, PatternSort::symptom,
                                  PatternSort::circumstance, PatternSort::failure, PatternSort::chance,
                                  PatternSort::mistake};
  return static_cast<int>(std::ranges::find(from_least, sort_of(claim.id)) - from_least.begin());
}

Index largest_passing_size(const Pattern& trigger) {
  return trigger.details.empty() ? 0 : std::strtoll(trigger.details.back().c_str(), nullptr, 10);
}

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
  if (ids == std::set{PatternId::only_large_together}) return one;
  if (ids == std::set{PatternId::only_high_label} || ids == std::set{PatternId::from_elements})
    return largest_passing_size(one) < largest_passing_size(other) ? one : other;
  if (ids == std::set{PatternId::only_in_dtype} || ids == std::set{PatternId::only_shorter_than_arrays}) {
    Pattern both = one;
    for (const std::string& detail : other.details) {
      if (std::ranges::count(both.details, detail) == 0) both.details.push_back(detail);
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

/// Those that most members have, beside the ones that all share.
Triggers usual_triggers(const std::vector<Clue>& clues, const Members& members, const Triggers& shared) {
  Triggers usual;
  for (const std::size_t i : members) {
    for (const Pattern& trigger : clues[i].triggers) {
      if (!shared_by({trigger}, shared).empty() || std::ranges::count(usual, trigger) > 0) continue;
      const auto has_it = [&](std::size_t j) { return std::ranges::count(clues[j].triggers, trigger) > 0; };
      if (2 * std::ranges::count_if(members, has_it) > std::ssize(members)) usual.push_back(trigger);
    }
  }
  return usual;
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

/// A phrase that was found true of `count` findings out of `all`. Those that are left are no evidence against it
/// if they are few.
std::string qualified(const std::string& phrase, Index count, Index all) {
  constexpr double nearly_all = 0.9;
  if (count == all) return phrase;
  if (static_cast<double>(count) >= nearly_all * static_cast<double>(all)) return without_only(phrase);
  return without_only(phrase) + (2 * count > all ? " (in most of them)" : " (in some of them)");
}

}  // namespace

bool is_about_size(PatternId trigger) {
  using enum PatternId;
  constexpr std::array all{from_size,           past_size,       only_large_together, only_off_multiples,
                           only_periodic_sizes, only_exact_size, only_large_problems, only_high_label,
                           only_multiples,      from_elements};
  return std::ranges::count(all, trigger) > 0;
}

Pattern best_pattern(const std::vector<Clue>& clues, const std::vector<std::size_t>& members) {
  Pattern best;
  std::tuple<int, bool, Index, std::size_t> best_rank{-1, false, 0, 0};
  for (const Pattern& claim : claims_of(clues, members)) {
    const Index support = support_for(claim, clues, members);
    const bool is_vague = claim.id == PatternId::constant_factor || claim.id == PatternId::differs_between_runs ||
                          claim.id == PatternId::half_precision_stage;
    const bool is_precise = !is_vague && 2 * support > std::ssize(members);
    const std::tuple rank(weight_of(claim), is_precise, support, claim.details.size());
    if (rank <= best_rank || !is_borne_out(claim, clues, members)) continue;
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

  const Index count = std::ssize(members);
  const std::string condition = condition_of(alternatives, cause.exclusive);
  const std::string effect = qualified(sentence_of(cause.pattern), support_for(cause.pattern, clues, members), count);
  // What stale state does to the values is a matter of chance, unless it amounts to a known mistake.
  const bool needs_state = cause.triggers == Triggers{{PatternId::only_after_other_calls}};
  const PatternSort sort = sort_of(cause.pattern.id);
  const bool is_described =
      cause.pattern.id != PatternId::undiagnosed && (!needs_state || sort == PatternSort::mistake);
  if (!condition.empty()) {
    cause.sentence = needs_state ? condition : qualified(condition, count - untried, count);
    const Triggers usual = cause.triggers.empty() ? Triggers() : usual_triggers(clues, members, cause.triggers);
    if (!usual.empty()) cause.sentence += ", and mostly " + sentence_of(usual, false, {});
    if (is_described) cause.sentence += "; " + effect;
  } else if (sort != PatternSort::outputs) {
    cause.sentence = effect;
  } else {
    const bool is_general = cause.triggers == Triggers{{PatternId::any_input}};
    cause.sentence = fmt::format("{}{}, and no usual mistake was found", is_described ? effect : "wrong values",
                                 is_general ? " even on plain inputs" : "");
  }
  return cause;
}

}  // namespace losscheck
