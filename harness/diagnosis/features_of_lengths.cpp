#include <algorithm>

#include "harness/diagnosis/edits.h"
#include "harness/diagnosis/features.h"

namespace losscheck {
namespace {

using Problems = std::vector<Problem>;
using Sort = Feature::Sort;

/// So many frames beyond the fewest give a sequence a choice of paths.
constexpr Index spare_frames = 4;

Index fewest_frames(const Problem& problem, Index b) {
  return spec(problem.op).is_loss() ? spec(problem.op).lattice.fewest_frames(problem, b) : 0;
}

/// The sequences that `has` picks get so many frames more than they have or need. Where that would make the problem
/// many times larger, they lose symbols too.
Problem with_more_frames(const Problem& problem, const std::vector<bool>& has, Index more) {
  constexpr Index always_affordable = 256;
  const Index most_frames = std::max(2 * problem.sizes().frames, always_affordable);
  Index b = 0;
  return with_lengths(problem, [&](OwnLengths own) {
    const Index needed = std::max({own.frames, own.symbols, fewest_frames(problem, b)});
    if (!has[b++]) return own;
    if (needed <= most_frames) return OwnLengths{needed + more, own.symbols};
    return OwnLengths{own.frames + more, std::min(own.symbols, own.frames / 2)};
  });
}

/// A feature that more frames take away.
Feature too_few_frames(PatternId trigger, const std::function<std::vector<bool>(const Subject&)>& sequences) {
  // With durations, only some numbers of frames have a path.
  const auto removals = [=](const Probe& probe) {
    const std::vector<bool> has = sequences(*probe.subject);
    Problems ways{with_more_frames(probe.problem(), has, spare_frames)};
    if (!probe.problem().durations().empty()) ways.push_back(with_more_frames(probe.problem(), has, spare_frames + 1));
    return ways;
  };
  return {.trigger = {trigger},
          .sort = Sort::edge,
          .without = "with more frames",
          .sequences = sequences,
          .removals = removals};
}

/// Two frames keep most of what else is unusual about it.
Feature one_frame() {
  Feature feature = too_few_frames(
      PatternId::only_one_frame, each_sequence([](const Problem& problem, Index b) { return problem.frames(b) == 1; }));
  feature.removals = [by_frames = feature.removals](const Probe& probe) {
    Problems ways = by_frames(probe);
    const auto doubled = [](OwnLengths own) { return own.frames == 1 ? OwnLengths{2, 2 * own.symbols} : own; };
    ways.push_back(with_lengths(probe.problem(), doubled));
    return ways;
  };
  return feature;
}

/// The blanks, the labels and the durations lose their masks, and the other classes keep theirs.
Problem with_needed_classes(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  std::vector<bool> is_needed(sizes.classes);
  for (Index v = 0; v < sizes.classes; ++v) is_needed[v] = problem.blanks().contains(v);
  for (Index b = 0; b < sizes.batch; ++b) {
    for (const Index label : problem.labels(b)) is_needed[label] = true;
  }
  return with_values(problem, [&](std::span<double> row) {
    for (Index v = 0; v < std::ssize(row); ++v) {
      if (row[v] == -HUGE_VAL && (v >= sizes.classes || is_needed[v])) row[v] = 0;
    }
  });
}

Feature no_path() {
  const auto sequences = [](const Subject& subject) {
    std::vector<bool> flags(subject.problem.sizes().batch);
    for (Index b = 0; b < std::ssize(flags); ++b)
      flags[b] = spec(subject.problem.op).is_loss() && subject.has_no_path(b);
    return flags;
  };
  Feature feature = too_few_frames(PatternId::only_no_path, sequences);
  feature.without = "once there is a path";
  feature.removals = [by_frames = feature.removals](const Probe& probe) {
    Problems ways = by_frames(probe);
    // Where more frames are not enough, the masks or the band are in the way.
    Problem open = with_needed_classes(ways.front());
    if (open.has_windows()) open = with_size(open, Axis::width, open.sizes().symbols + 1);
    ways.push_back(open);
    return ways;
  };
  return feature;
}

Feature no_symbols() {
  const auto removals = [](const Probe& probe) {
    constexpr Index fewest_classes = 3;
    const Problem& problem = probe.problem();
    const bool lacks_labels = spec(problem.op).is_loss() && problem.sizes().classes <= problem.blanks().count;
    const Problem roomy = lacks_labels ? with_classes(problem, problem.blanks().count + fewest_classes) : problem;
    return Problems{with_lengths(roomy, [](OwnLengths own) {
      if (own.frames > 0) own.symbols = std::max<Index>(own.symbols, 1);
      return own;
    })};
  };
  return {.trigger = {PatternId::only_no_symbols},
          .sort = Sort::edge,
          .without = "with one symbol",
          .sequences = each_sequence(
              [](const Problem& problem, Index b) { return problem.symbols(b) == 0 && problem.frames(b) > 0; }),
          .removals = removals};
}

Feature padded(const char* axis, Index OwnLengths::*length) {
  const auto padded_sizes = [](const Problem& problem) {
    return OwnLengths{problem.sizes().frames, problem.sizes().symbols};
  };
  const auto is_padded = [=](const Problem& problem, Index b) {
    return OwnLengths{problem.frames(b), problem.symbols(b)}.*length < padded_sizes(problem).*length;
  };
  // The arrays shrink to the sequences, or the sequences grow to the arrays.
  const auto removals = [=](const Probe& probe) {
    const Problem& problem = probe.problem();
    OwnLengths least = padded_sizes(problem);
    least.*length = 0;
    const auto filled = [&](OwnLengths own) {
      own.*length = padded_sizes(problem).*length;
      return own;
    };
    return Problems{with_lengths(problem, std::identity(), least), with_lengths(problem, filled)};
  };
  return {.trigger = {PatternId::only_shorter_than_arrays, {axis}},
          .without = std::string("with no padded ") + axis,
          .sequences = each_sequence(is_padded),
          .removals = removals};
}

Feature full() {
  const auto is_full = [](const Problem& problem, Index b) {
    return problem.frames(b) == problem.sizes().frames && problem.symbols(b) == problem.sizes().symbols;
  };
  const auto removals = [](const Probe& probe) {
    const Sizes sizes = probe.problem().sizes();
    return Problems{with_lengths(probe.problem(), std::identity(), {sizes.frames + 2, sizes.symbols + 2}),
                    with_lengths(probe.problem(), std::identity(), {sizes.frames + 3, sizes.symbols + 1})};
  };
  return {.trigger = {PatternId::only_without_padding},
          .sort = Sort::neutral,
          .without = "with some padding",
          .sequences = each_sequence(is_full),
          .removals = removals};
}

}  // namespace

std::vector<Feature> features_of_lengths(const Problem& problem) {
  const auto has_no_frames = [](const Problem& one, Index b) { return one.frames(b) == 0; };
  const auto has_more_symbols = [](const Problem& one, Index b) { return one.symbols(b) > one.frames(b); };
  const auto just_fits = [](const Problem& one, Index b) {
    return one.frames(b) > 1 && one.frames(b) == fewest_frames(one, b);
  };
  std::vector<Feature> features{
      too_few_frames(PatternId::only_no_frames, each_sequence(has_no_frames)),
      no_path(),
      no_symbols(),
      one_frame(),
      too_few_frames(PatternId::only_more_symbols_than_frames, each_sequence(has_more_symbols)),
      too_few_frames(PatternId::only_fewest_frames, each_sequence(just_fits)),
      padded("frames", &OwnLengths::frames),
      padded("symbols", &OwnLengths::symbols)};
  if (problem.keeps(Law::independent_sequences)) features.push_back(full());
  return features;
}

}  // namespace losscheck
