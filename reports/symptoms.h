#pragma once

#include <set>
#include <string>
#include <vector>

#include "reports/ids.h"

/// What was seen of a fault, as opposed to what a diagnosis makes of it. A known failure is recognised by these.
namespace losscheck {

/// Where an element lies. It has the first of these that fits.
enum class Place { padding, no_path, empty_target, masked_class, masked_row, anywhere };
template <>
struct Ids<Place> {
  static constexpr const char* noun = "place";
  static constexpr std::array ids{"padding", "no_path", "empty_target", "masked_class", "masked_row", "anywhere"};
};

/// What a wrong element holds when its error cannot be measured. A `number` stands where NaN or an infinity is due.
enum class NonFinite { nan, infinity, number };
template <>
struct Ids<NonFinite> {
  static constexpr const char* noun = "non_finite";
  static constexpr std::array ids{"nan", "infinity", "number"};
};

/// The elements of one output, in one place, that are over budget.
struct WrongElements {
  std::string output;
  Place place = Place::anywhere;
  double finite_error = 0;  ///< The largest absolute error that is finite.
  std::set<NonFinite> non_finite{};

  bool operator==(const WrongElements&) const = default;
};

struct Symptoms {
  std::vector<WrongElements> wrong{};
  std::string exception{};         ///< The type of an exception, or how the process ended.
  std::set<std::string> arrays{};  ///< Those that were overwritten, or whose bits changed.

  [[nodiscard]] double finite_error() const;
  /// True if `other` shows nothing that these do not. An error `anywhere` includes every place but the padding.
  [[nodiscard]] bool include(const Symptoms& other) const;
  /// Widens these to include the wrong elements and the arrays of `other`.
  void add(const Symptoms& other);

  bool operator==(const Symptoms&) const = default;
};

}  // namespace losscheck
