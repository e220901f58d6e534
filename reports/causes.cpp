#include "reports/causes.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "reports/cause_wording.h"
#include "reports/text.h"

namespace losscheck {
namespace {

constexpr const char* by_chance = "chance";

/// Triggers of one family are different sides of what is most often one fault.
std::string family_of(const Pattern& trigger) {
  using enum PatternId;
  switch (trigger.id) {
    case only_no_path:
    case only_no_frames:
    case only_empty_batch: return "no path";
    case only_repeated_label:
    case only_label_twice_in_a_row: return "repeats";
    case depends_on_padding:
    case only_shorter_than_arrays: return "padding";
    case only_shifted_logits:
    case only_large_loss:
    case only_wide_logits: return "extreme values";
    case only_weighted:
    case only_zero_weight:
    case only_negative_weight: return "weights";
    case only_blank_not_first:
    case only_blank_not_last:
    case only_first_class_as_label:
    case only_last_class_as_label: return "order of classes";
    case only_narrow_band:
    case only_uneven_windows: return "band";
    case only_in_dtype: return "dtype";
    case only_with_option: return id_of(trigger).substr(0, id_of(trigger).find('='));
    default: return is_about_size(trigger.id) ? "size" : id_of(trigger);
  }
}

/// Clues that are alike in all that is known of them.
struct Cell {
  std::string op;
  std::string manner;
  std::string excuse{};  ///< Only for clues without triggers, where it is the best that is known.
  std::set<std::string> families{};
  std::vector<std::size_t> members{};
  Pattern pattern{};

  [[nodiscard]] bool has(PatternId trigger) const { return families.contains(id_of(Pattern{trigger})); }
  [[nodiscard]] bool names_a_mistake() const { return sort_of(pattern.id) == PatternSort::mistake; }
};

bool is_factor(PatternId id) { return id == PatternId::known_factor || id == PatternId::constant_factor; }

bool name_one_mistake(const Cell& one, const Cell& other) {
  if (!one.names_a_mistake() || !other.names_a_mistake()) return false;
  if (is_factor(one.pattern.id) && is_factor(other.pattern.id)) return true;
  const std::vector<std::string>& details = other.pattern.details;
  return one.pattern.id == other.pattern.id &&
         (details.empty() || std::ranges::find_first_of(one.pattern.details, details) != one.pattern.details.end());
}

bool name_different_mistakes(const Cell& one, const Cell& other) {
  return one.names_a_mistake() && other.names_a_mistake() && !name_one_mistake(one, other);
}

/// A dtype is a trigger of many faults, so it links only where it is the one trigger.
bool share_a_trigger(const Cell& one, const Cell& other) {
  return std::ranges::any_of(one.families, [&](const std::string& family) {
    const bool is_telling = family != "dtype" || one.families.size() == 1;
    return is_telling && other.families.contains(family);
  });
}

/// A fault that comes and goes also shows in whichever check is running, and by coincidence on some kinds of problem.
bool explains_by_chance(const Cell& one, const Cell& other) {
  const bool comes_and_goes = one.manner == by_chance || one.has(PatternId::only_after_other_calls);
  if (!comes_and_goes || one.op != other.op) return false;
  if (other.manner == by_chance || other.has(PatternId::only_after_other_calls)) return true;
  const bool is_a_wrong_answer = one.pattern.id != PatternId::differs_between_runs;
  const bool is_unexplained = other.manner.empty() && other.families.empty();
  const bool is_circumstance = sort_of(other.pattern.id) == PatternSort::circumstance;
  return is_a_wrong_answer && (is_unexplained || (is_circumstance && other.members.size() <= one.members.size()));
}

/// It need hold only one way round.
bool is_one_fault(const Cell& one, const Cell& other) {
  if (name_one_mistake(one, other) || explains_by_chance(one, other)) return true;
  const bool is_same_manner = one.manner == other.manner;
  const bool is_crash = one.pattern.id == PatternId::crashes;
  if (is_same_manner && !one.manner.empty() && !is_crash) return true;
  if (one.has(PatternId::any_input)) {
    const bool covers_other = one.op == other.op || other.has(PatternId::any_input);
    return is_same_manner && covers_other && !name_different_mistakes(one, other);
  }
  if (one.families.empty() && other.families.empty()) {
    // An assumption may excuse a few findings of a fault by luck.
    const bool outnumbers =
        one.excuse.empty() && one.pattern == other.pattern && one.members.size() > other.members.size();
    return is_same_manner && (one.excuse == other.excuse || outnumbers) && !name_different_mistakes(one, other);
  }
  // On one op, the same trigger outweighs a mistake that the values seem to show.
  return share_a_trigger(one, other) &&
         (one.op == other.op || (is_same_manner && !name_different_mistakes(one, other)));
}

std::vector<Cell> cells_of(const std::vector<Clue>& clues, const std::vector<std::size_t>& chosen) {
  std::map<std::tuple<std::string, std::string, std::string, std::set<std::string>>, Cell> by_likeness;
  for (const std::size_t i : chosen) {
    const Clue& clue = clues[i];
    Cell cell{.op = clue.op, .manner = manner_of(clue.pattern, clue.message)};
    for (const Pattern& trigger : clue.triggers) cell.families.insert(family_of(trigger));
    if (clue.triggers.empty() && !clue.excuse.empty()) cell.excuse = id_of(*clue.excuse.begin());
    by_likeness.try_emplace({cell.op, cell.manner, cell.excuse, cell.families}, cell)
        .first->second.members.push_back(i);
  }
  std::vector<Cell> cells;
  for (auto& [likeness, cell] : by_likeness) {
    cell.pattern = best_pattern(clues, cell.members);
    cells.push_back(std::move(cell));
  }
  return cells;
}

/// For clues on which the experiments showed nothing: the largest cell with triggers that they could belong to.
std::optional<std::size_t> likely_home(const std::vector<Clue>& clues, const std::vector<Cell>& cells,
                                       const Cell& stray) {
  const auto has_same_excuse = [&](std::size_t i) {
    return to_string(clues[i].excuse).find(stray.excuse) != std::string::npos;
  };
  std::optional<std::size_t> home;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const Cell& cell = cells[i];
    if (cell.families.empty() || cell.op != stray.op || cell.manner != stray.manner) continue;
    if (name_different_mistakes(cell, stray) || std::ranges::none_of(cell.members, has_same_excuse)) continue;
    if (!home || cell.members.size() > cells[*home].members.size()) home = i;
  }
  return home;
}

/// The clues of one candidate, in groups.
std::vector<std::vector<std::size_t>> grouped(const std::vector<Clue>& clues, const std::vector<std::size_t>& chosen) {
  const std::vector<Cell> cells = cells_of(clues, chosen);
  std::vector<std::size_t> group_of(cells.size());
  std::iota(group_of.begin(), group_of.end(), 0);
  const auto join = [&](std::size_t one, std::size_t other) {
    const std::size_t kept = group_of[one];
    const std::size_t dissolved = group_of[other];
    std::ranges::replace(group_of, dissolved, kept);
  };
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::optional<std::size_t> home =
        cells[i].families.empty() ? likely_home(clues, cells, cells[i]) : std::nullopt;
    if (home) {
      join(*home, i);
      continue;
    }
    for (std::size_t j = 0; j < cells.size(); ++j) {
      const bool has_own_home = cells[j].families.empty() && likely_home(clues, cells, cells[j]);
      if (!has_own_home && is_one_fault(cells[i], cells[j])) join(i, j);
    }
  }
  std::vector<std::vector<std::size_t>> groups(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i)
    std::ranges::copy(cells[i].members, std::back_inserter(groups[group_of[i]]));
  std::erase_if(groups, [](const auto& members) { return members.empty(); });
  for (std::vector<std::size_t>& members : groups) std::ranges::sort(members);
  return groups;
}

}  // namespace

std::string gist_of(const std::string& details) {
  const bool names_the_call = details.starts_with("call: ") && details.find('\n') != std::string::npos;
  return first_line(names_the_call ? details.substr(details.find('\n') + 1) : details);
}

std::string manner_of(const Pattern& pattern, const std::string& message) {
  const PatternSort sort = sort_of(pattern.id);
  if (sort == PatternSort::chance) return by_chance;
  if (sort != PatternSort::failure && sort != PatternSort::circumstance) return "";
  std::string words = pattern.id == PatternId::error_on_valid_input ? gist_of(message) : "";
  std::erase_if(words, [](unsigned char c) { return std::isalpha(c) == 0; });
  return id_of(Pattern{pattern.id}) + words;
}

std::vector<Cause> find_causes(std::vector<Clue> clues) {
  std::map<std::pair<std::string, std::string>, std::vector<std::size_t>> by_candidate;
  std::map<std::string, std::size_t> failures;
  for (std::size_t i = 0; i < clues.size(); ++i) {
    Clue& clue = clues[i];
    // A change of bits with the batch has that as its pattern, and so has any trigger in format version 1.
    if (sort_of(clue.pattern.id) == PatternSort::trigger) clue.triggers.push_back(std::exchange(clue.pattern, {}));
    by_candidate[{clue.candidate, clue.known_reason}].push_back(i);
    ++failures[clue.candidate];
  }
  std::vector<Cause> causes;
  for (const auto& [who, chosen] : by_candidate) {
    for (const std::vector<std::size_t>& members : grouped(clues, chosen))
      causes.push_back(describe_cause(clues, members, members.size() == failures.at(who.first)));
  }
  return causes;
}

}  // namespace losscheck
