#include "cases/generate/crossed.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "cases/errors.h"
#include "cases/generate/covering.h"
#include "cases/generate/factors.h"

namespace losscheck {
namespace {

using Switches = std::vector<Level>;

class Crossing {
 public:
  Crossing(const OpSpec& op, Case bare) : op_(op), factors_(factors_of(op)), bare_(std::move(bare)) {
    for (const Factor& factor : factors_) columns_.push_back({.levels = static_cast<int>(factor.levels.size())});
    columns_.back().first_is_cheapest = true;
  }

  /// Every combination of `strength` features.
  void cross(int strength) {
    for (int count = 0; count <= strength; ++count) {
      for (const Switches& on : switch_sets(count)) add(on, rows_for(on, strength - count), Effort::answer);
    }
  }

  /// Every level and every switch under every check, on small problems.
  void cross_with_checks() {
    std::vector<Column> small = columns_;
    small.back().levels = 1;
    add({}, covering_array(small, 1, seed_of(bare_.name)), Effort::all);
    // Not quite the richest row, or the pairs of a switch and a dtype would share these cases, and their checks.
    Choice row = richest_row();
    row.front() = 0;
    for (const Switches& on : switch_sets(1)) add(on, {row}, Effort::all);
  }

  /// Some code takes no other dtype, and its budget is tight even where the loss is large.
  void repeat_pairs_in_float64() { add({dtype_switch(Dtype::float64)}, rows_for({}, 2), Effort::answer); }

  void add_other_option_values() {
    for (const Level& value : other_option_values(op_)) add({value}, {richest_row()}, Effort::answer);
  }

  [[nodiscard]] Coverage measure(int strength) const {
    Coverage coverage;
    for (int count = 0; count <= strength; ++count) {
      for (const Switches& on : switch_sets(count)) tally(rows_for(on, strength - count), strength - count, coverage);
    }
    return coverage;
  }

  std::vector<Case> cases;

 private:
  [[nodiscard]] Case switched(const Switches& on) const {
    Case entry = bare_;
    for (const Level& level : on) {
      level.apply(entry);
      if (level.group != dtype_group) entry.name += "/" + level.word;
    }
    return entry;
  }

  [[nodiscard]] bool go_together(const Switches& on) const {
    std::set<std::string> groups;
    for (const Level& level : on) groups.insert(level.group);
    if (groups.size() < on.size()) return false;
    try {
      validate_options(op_.op, switched(on).recipe.options);
    } catch (const InputError&) {
      return false;
    }
    return true;
  }

  [[nodiscard]] std::vector<Switches> switch_sets(int count) const {
    const Switches all = switches_of(op_);
    std::vector<Switches> sets;
    for (const std::vector<int>& members : index_subsets(static_cast<int>(all.size()), count)) {
      Switches on;
      for (const int member : members) on.push_back(all[member]);
      if (go_together(on)) sets.push_back(std::move(on));
    }
    return sets;
  }

  [[nodiscard]] Choice richest_row() const {
    Choice row;
    for (const Factor& factor : factors_) row.push_back(factor.richest);
    return row;
  }

  /// Seeded by the switches' words, so that a new option leaves all other cases as they are.
  [[nodiscard]] std::vector<Choice> rows_for(const Switches& on, int strength) const {
    if (strength == 0) return {richest_row()};
    std::string words = bare_.name;
    for (const Level& level : on) words += "/" + level.word;
    return covering_array(columns_, strength, seed_of(words));
  }

  /// The name leaves out each first level. It always ends in the size, so that no name is the start of another.
  void set_levels(const Choice& row, Case& entry) const {
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      const Level& level = factors_[i].levels[row[i]];
      level.apply(entry);
      if (row[i] > 0 || i + 1 == factors_.size()) entry.name += "/" + level.word;
    }
    entry.recipe.salt = seed_of(entry.name);
  }

  /// A name stands for one recipe, so rows that differ only in dtype or effort share a case.
  void add(const Switches& on, const std::vector<Choice>& rows, Effort effort) {
    const Case base = switched(on);
    const Dtype dtype = base.dtypes.front();
    for (const Choice& row : rows) {
      Case entry = base;
      set_levels(row, entry);
      const auto [place, is_new] = places_.try_emplace(entry.name, cases.size());
      if (is_new) cases.push_back(std::move(entry));
      Case& kept = cases[place->second];
      if (std::ranges::count(kept.dtypes, dtype) == 0) kept.dtypes.push_back(dtype);
      if (effort == Effort::all) kept.effort = effort;
    }
  }

  void tally(const std::vector<Choice>& rows, int strength, Coverage& coverage) const {
    coverage.problems += std::ssize(rows);
    for (const std::vector<int>& members : index_subsets(static_cast<int>(columns_.size()), strength)) {
      Index due = 1;
      for (const int column : members) due *= columns_[column].levels;
      std::set<Choice> met;
      for (const Choice& row : rows) {
        Choice part;
        for (const int column : members) part.push_back(row[column]);
        met.insert(part);
      }
      coverage.due += due;
      coverage.met += std::ssize(met);
    }
  }

  const OpSpec& op_;
  std::vector<Factor> factors_;
  std::vector<Column> columns_;
  Case bare_;
  std::unordered_map<std::string, std::size_t> places_;
};

Crossing crossing_of_pairs(const OpSpec& op) {
  return {op, bare_case(op, pair_family, "Every two features of an op meet; verify list coverage names them.")};
}

Crossing crossing_of_triples(const OpSpec& op) {
  Case bare = bare_case(op, triple_family, "Every three features of an op meet.");
  bare.suite = Suite::full;
  return {op, bare};
}

}  // namespace

std::vector<Case> pair_cases(const OpSpec& op) {
  Crossing crossing = crossing_of_pairs(op);
  crossing.cross_with_checks();
  crossing.cross(2);
  crossing.repeat_pairs_in_float64();
  crossing.add_other_option_values();
  return std::move(crossing.cases);
}

std::vector<Case> triple_cases(const OpSpec& op) {
  Crossing crossing = crossing_of_triples(op);
  crossing.cross(3);
  return std::move(crossing.cases);
}

Coverage pair_coverage(const OpSpec& op) { return crossing_of_pairs(op).measure(2); }
Coverage triple_coverage(const OpSpec& op) { return crossing_of_triples(op).measure(3); }

}  // namespace losscheck
