#pragma once

#include <functional>

#include "cases/generate/catalogue.h"

/// The features of an op's problems, as its descriptor and the table of options give them.
namespace losscheck {

struct Level {
  std::string word;  ///< Case names hold it, so it keeps its meaning.
  std::function<void(Case&)> apply;
  std::string group{};  ///< Switches of one group exclude each other.
};

/// Something that any candidate takes at every level.
struct Factor {
  std::string name;
  std::vector<Level> levels;
  int richest = 0;  ///< The level for a problem that must show as much as it can alone.
};

/// In the order in which they are applied. The last is the size, whose first level is the cheapest.
[[nodiscard]] std::vector<Factor> factors_of(const OpSpec& op);

/// What a candidate may refuse: each option, each dtype but float32, and sequences without frames.
[[nodiscard]] std::vector<Level> switches_of(const OpSpec& op);
/// The options among those.
[[nodiscard]] std::vector<Level> option_switches(const OpSpec& op);
/// The values that fuzzing gives an option, and that are no switches.
[[nodiscard]] std::vector<Level> other_option_values(const OpSpec& op);
[[nodiscard]] Level dtype_switch(Dtype dtype);
inline constexpr const char* dtype_group = "dtype";

/// A float32 case with one seed, and no option but those that the op requires.
[[nodiscard]] Case bare_case(const OpSpec& op, const std::string& family, const std::string& why);
/// Places for the blank, which `set_sizes` turns into classes.
constexpr Index blank_at_end = -1;
constexpr Index blank_in_middle = -2;
/// Sets the sizes but for the width, with more classes for any big blanks, and more frames if the target needs them.
void set_sizes(Recipe& recipe, const Sizes& sizes);
void set_durations(Recipe& recipe, const std::vector<double>& durations);
/// The lowest class that can be the blank.
[[nodiscard]] Index lowest_blank(const Recipe& recipe);
/// The same on any machine.
[[nodiscard]] std::uint64_t seed_of(const std::string& name);

}  // namespace losscheck
