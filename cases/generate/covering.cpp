#include "cases/generate/covering.h"

#include <algorithm>

#include "cases/generate/random.h"

namespace losscheck {
namespace {

constexpr int unchosen = -1;

class Cover {
 public:
  Cover(const std::vector<Column>& columns, int strength, std::uint64_t seed) : columns_(columns), random_(seed) {
    for (std::vector<int>& members : index_subsets(static_cast<int>(columns.size()), strength)) {
      int count = 1;
      for (const int column : members) count *= columns[column].levels;
      groups_.push_back({std::move(members), std::vector<char>(count, 1), count});
    }
    groups_of_.resize(columns.size());
    for (const Group& group : groups_) {
      for (const int column : group.members) groups_of_[column].push_back(&group);
    }
  }

  std::vector<Choice> run() {
    std::vector<Choice> rows;
    while (!groups_.empty()) {
      const Group& neediest = *std::ranges::max_element(groups_, {}, &Group::missing);
      if (neediest.missing == 0) break;
      Choice row = start_row(neediest);
      const int count = static_cast<int>(columns_.size());
      const int first = draw(count);
      for (int i = 0; i < count; ++i) choose((first + i) % count, row);
      for (Group& group : groups_) strike(group, row);
      rows.push_back(std::move(row));
    }
    return rows;
  }

 private:
  /// Some columns, and which combinations of their levels no row has yet.
  struct Group {
    std::vector<int> members;
    std::vector<char> is_missing;
    int missing;
  };

  int draw(int count) { return static_cast<int>(random_.between(0, count - 1)); }

  [[nodiscard]] int combination(const Group& group, const Choice& row) const {
    int index = 0;
    for (const int column : group.members) index = index * columns_[column].levels + row[column];
    return index;
  }

  /// A row with one missing combination, and nothing else chosen.
  Choice start_row(const Group& group) {
    const int count = static_cast<int>(group.is_missing.size());
    int index = draw(count);
    while (group.is_missing[index] == 0) index = (index + 1) % count;
    Choice row(columns_.size(), unchosen);
    for (auto column = group.members.rbegin(); column != group.members.rend(); ++column) {
      row[*column] = index % columns_[*column].levels;
      index /= columns_[*column].levels;
    }
    return row;
  }

  /// Takes the level that completes the most missing combinations.
  void choose(int column, Choice& row) {
    if (row[column] != unchosen) return;
    const int levels = columns_[column].levels;
    const auto is_settled = [&](int member) { return member == column || row[member] != unchosen; };
    std::vector<int> gains(levels);
    for (const Group* group : groups_of_[column]) {
      if (group->missing == 0 || !std::ranges::all_of(group->members, is_settled)) continue;
      for (int level = 0; level < levels; ++level) {
        row[column] = level;
        gains[level] += group->is_missing[combination(*group, row)];
      }
    }
    const int first = columns_[column].first_is_cheapest ? 0 : draw(levels);
    row[column] = first;
    for (int i = 1; i < levels; ++i) {
      const int level = (first + i) % levels;
      if (gains[level] > gains[row[column]]) row[column] = level;
    }
  }

  void strike(Group& group, const Choice& row) const {
    char& is_missing = group.is_missing[combination(group, row)];
    group.missing -= is_missing;
    is_missing = 0;
  }

  const std::vector<Column>& columns_;
  Random random_;
  std::vector<Group> groups_;
  std::vector<std::vector<const Group*>> groups_of_;
};

}  // namespace

std::vector<std::vector<int>> index_subsets(int count, int size) {
  if (size == 0) return {{}};
  std::vector<std::vector<int>> subsets;
  for (int last = size - 1; last < count; ++last) {
    for (std::vector<int>& subset : index_subsets(last, size - 1)) {
      subset.push_back(last);
      subsets.push_back(std::move(subset));
    }
  }
  return subsets;
}

std::vector<Choice> covering_array(const std::vector<Column>& columns, int strength, std::uint64_t seed) {
  return Cover(columns, strength, seed).run();
}

}  // namespace losscheck
