#pragma once

#include <functional>

#include "harness/diagnosis/experiment.h"

namespace losscheck {

/// Something that a problem may have, and that may be what sets a fault off.
struct Feature {
  enum class Sort {
    edge,     ///< Unusual. A problem is simpler without it, and a change of size must not bring it in.
    common,   ///< A problem is simpler without it.
    neutral,  ///< A problem is no simpler without it, so it is taken away only to test it.
  };

  Pattern trigger;
  Sort sort = Sort::common;
  std::string without;  ///< Ends the sentence "it passes ...".
  /// For each sequence, whether it has the feature.
  std::function<std::vector<bool>(const Subject&)> sequences;
  /// Ways to take it away. They differ in what else they change, so that a fault needs it only if all of them pass.
  std::function<std::vector<Problem>(const Probe&)> removals;

  [[nodiscard]] bool is_in(const Subject& subject) const { return std::ranges::count(sequences(subject), true) > 0; }
};

/// Those that problems like this one can have. Where two stand and fall together, the earlier is named.
/// A large loss is one only for an answer that is `out_of_range`, since to make a loss small hides many other faults.
[[nodiscard]] std::vector<Feature> features_of(const Problem& problem, bool out_of_range);

// Parts of that list, each in the file of its name.
[[nodiscard]] std::vector<Feature> features_of_lengths(const Problem& problem);
[[nodiscard]] std::vector<Feature> features_of_labels();
[[nodiscard]] std::vector<Feature> features_of_values(bool out_of_range);

/// Makes `Feature::sequences` of a test of one sequence.
[[nodiscard]] std::function<std::vector<bool>(const Subject&)> each_sequence(
    std::function<bool(const Problem&, Index)> has);

/// The largest label, and the problem with its classes in an order that makes that `highest`.
[[nodiscard]] Index highest_label(const Problem& problem);
[[nodiscard]] Problem with_highest_label(const Problem& problem, Index highest);

}  // namespace losscheck
