#include "cases/errors.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace losscheck {
namespace {

constexpr std::size_t most_edits = 2;

bool is_separator(unsigned char letter) { return std::isalnum(letter) == 0; }

/// Swapping two neighbours counts as one edit.
std::size_t edit_distance(const std::string& from, const std::string& to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  for (std::size_t i = 1; i <= from.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      row[j] = std::min({replaced, above[j] + 1, row[j - 1] + 1});
      const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
      if (swapped) row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

/// One edit turns a short word into another word, above all at its start: `grad` into `grid`, `dtype` into `type`.
std::size_t allowed_edits(const std::string& typed, const std::string& meant) {
  constexpr std::size_t shortest_with_one = 5;
  constexpr std::size_t shortest_with_any_start = 8;
  constexpr std::size_t shortest_with_two = 12;
  if (meant.size() >= shortest_with_two) return most_edits;
  if (meant.size() >= shortest_with_any_start) return 1;
  return meant.size() >= shortest_with_one && typed.starts_with(meant[0]) ? 1 : 0;
}

std::string letters_of(const std::vector<std::string>& words) {
  return std::accumulate(words.begin(), words.end(), std::string());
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

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=/.,:@").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::vector<std::string> words_of(const std::string& name) {
  std::vector<std::string> words;
  unsigned char previous = ' ';
  for (const unsigned char letter : name) {
    if (!is_separator(letter)) {
      const bool is_new_capital = std::isupper(letter) != 0 && std::islower(previous) != 0;
      if (is_separator(previous) || is_new_capital) words.emplace_back();
      words.back() += static_cast<char>(std::tolower(letter));
    }
    previous = letter;
  }
  return words;
}

std::optional<std::string> near_miss(const std::string& name, const std::vector<std::string>& known) {
  constexpr std::size_t longest_name = 200;
  if (name.size() > longest_name || std::ranges::count(known, name) > 0) return std::nullopt;
  const std::vector<std::string> words = words_of(name);
  const std::string typed = letters_of(words);
  std::optional<std::string> nearest;
  std::size_t fewest = SIZE_MAX;
  for (const std::string& other : known) {
    const auto separators = static_cast<std::size_t>(std::ranges::count_if(other, is_separator));
    const std::size_t length = other.size() - separators;
    if (std::max(length, typed.size()) - std::min(length, typed.size()) > most_edits) continue;  // For speed alone.
    const std::vector<std::string> other_words = words_of(other);
    const std::string letters = letters_of(other_words);
    const bool same_words = std::ranges::is_permutation(words, other_words);
    const std::size_t allowed = allowed_edits(typed, letters);
    const std::size_t edits = same_words ? 0 : edit_distance(typed, letters);
    if (edits > allowed || edits >= fewest) continue;
    nearest = other;
    fewest = edits;
  }
  return nearest;
}

}  // namespace losscheck
