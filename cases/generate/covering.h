#pragma once

#include <cstdint>
#include <vector>

namespace losscheck {

struct Column {
  int levels = 1;
  bool first_is_cheapest = false;  ///< It then keeps to its first level wherever another would add nothing.
};
/// A level for each column.
using Choice = std::vector<int>;

/// The ways to take `size` of the numbers below `count`, each in ascending order.
[[nodiscard]] std::vector<std::vector<int>> index_subsets(int count, int size);

/// Rows in which every combination of levels of any `strength` columns occurs. They are found greedily, in whole
/// numbers, so a seed gives the same rows on any machine.
[[nodiscard]] std::vector<Choice> covering_array(const std::vector<Column>& columns, int strength, std::uint64_t seed);

}  // namespace losscheck
