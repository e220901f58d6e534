#pragma once

#include "harness/diagnosis/features.h"

namespace losscheck {

/// Experiments on the sizes of a problem. `features` are all that it could have.
class SizeSearch {
 public:
  SizeSearch(Experiment& experiment, const std::vector<Feature>& features)
      : experiment_(experiment), features_(features) {}

  /// As few sequences as still fail.
  [[nodiscard]] Probe isolated(Probe failing);
  /// Each axis halved for as long as it still fails, down to a size that has room for any feature.
  [[nodiscard]] Probe halved(Probe failing);
  /// Adds to `needed` each size that the failure needs beside those features. `failing` has been halved.
  void add_needed_sizes(const Probe& failing, std::vector<Feature>& needed);

 private:
  struct Limit {
    Axis axis;
    Index passing;
    Index failing;
  };

  /// It is not tried if it has lost one of `needed`, or has gained an edge.
  [[nodiscard]] Probe attempt(const Probe& from, const Problem& changed, const std::vector<Feature>& needed);
  [[nodiscard]] Probe at_size(const Probe& from, Axis axis, Index size, const std::vector<Feature>& needed);
  [[nodiscard]] std::optional<Limit> limit_along(const Probe& failing, Axis axis, const std::vector<Feature>& needed);
  [[nodiscard]] Feature beyond(const Probe& failing, const Limit& limit, const std::vector<Feature>& needed);
  [[nodiscard]] std::optional<Feature> off_multiples(const Probe& failing, Axis axis, Index offset,
                                                     const std::vector<Feature>& needed);
  [[nodiscard]] std::optional<Feature> only_even(const Probe& failing, Axis axis, const std::vector<Feature>& needed);
  [[nodiscard]] std::optional<Feature> remainder(const Probe& failing, const std::vector<Feature>& needed);
  [[nodiscard]] std::optional<Feature> together(const Probe& failing, const Limit& limit,
                                                const std::vector<Feature>& needed);
  void sharpen_high_label(const Probe& failing, Feature& feature);

  Experiment& experiment_;
  const std::vector<Feature>& features_;
};

}  // namespace losscheck
