#include "cases/errors.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace losscheck {
namespace {

std::size_t edit_distance(const std::string& from, const std::string& to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

void refuse_unknown(const std::string& kind, const std::string& name, std::vector<std::string> known) {
  constexpr std::size_t most_listed = 10;
  constexpr std::size_t nearest_listed = 3;
  const bool list_all = known.size() <= most_listed;
  if (!list_all) {
    std::ranges::stable_sort(known, {}, [&](const std::string& other) {
      return other.find(name) == std::string::npos ? edit_distance(name, other) : 0;
    });
    known.resize(nearest_listed);
  }
  std::string names;
  for (const std::string& other : known) names += (names.empty() ? "" : ", ") + other;
  refuse("unknown ", kind, " '", name, "'; ", list_all ? "expected one of: " : "the nearest are: ", names);
}

}  // namespace losscheck
