#pragma once

#include <cstdint>
#include <limits>

#include "cases/problem.h"

namespace losscheck {

enum class Logits {
  random,
  constant,    ///< Every row is `row`, or zeros.
  peaked,      ///< Noise, plus `margin` on the classes of one alignment.
  trained,     ///< Likewise, with margins that vary and one row in ten that is wrong.
  opposed,     ///< `am` and `lm` peak on different classes.
  mismatched,  ///< Peaked, but on the labels of another transcript.
  silent,      ///< The blank has the margin in every row, and the alignment's labels have half of it.
};
/// Where the planted alignment emits its symbols. All but `even` are paths of the op's lattice, however few the frames.
enum class Alignment { even, loose, early, late };
enum class Masks {
  scattered,  ///< The share `masked`, at random.
  patches,    ///< Runs of classes, over runs of frames.
  unused,     ///< Whatever the sequence's target does not hold, in all its rows.
  forced,     ///< In every third frame, whatever is off the alignment, the blank included.
};
enum class Labels {
  random,
  alternating,
  equal,
  seams,     ///< A label repeats just where a warp or a tile ends.
  extremes,  ///< The vocabulary's ends, the blank's neighbours, and labels that a narrow integer confuses.
};
/// From `uneven` on, every sequence has a path.
enum class Lengths {
  full,
  ragged,
  speech,
  uneven,
  descending,
  ascending,
  crossed,     ///< The more frames, the fewer symbols; and no sequence fills the arrays.
  tight,       ///< Just the frames that the target needs, or one more.
  edges,       ///< No symbols, one frame and one symbol, beside long sequences.
  thresholds,  ///< Both sides of each power of two, with the longest sequence last.
};
enum class Weights { signs, nonzero, zeros, scaled, equal };
/// What is wrong with the second sequence.
enum class Flaw {
  none,
  nan,        ///< On an arc of the alignment.
  stray_nan,  ///< In a row of the alignment, in a class that it does not take.
  inf,
  blocked,  ///< A class that every path needs is at -inf.
  starved,  ///< It has one frame too few; or, where that would leave none, it is blocked.
};

/// How to make a family of problems. docs/cases.md describes each field.
struct Recipe {
  Op op = Op::ctc;
  Options options;
  Sizes sizes{.batch = 1, .frames = 1, .symbols = 0, .classes = 3, .width = 3, .durations = 0};

  Logits logits = Logits::random;
  double scale = 1;
  double margin = 8;
  double offset = 0;
  double masked = 0;
  double mask_value = -std::numeric_limits<double>::infinity();
  Labels labels = Labels::random;
  Lengths lengths = Lengths::full;
  bool weighted = false;

  Alignment alignment = Alignment::even;
  double row_offset = 0;
  Masks masks = Masks::scattered;
  Weights weights = Weights::signs;
  Flaw flaw = Flaw::none;
  bool frameless = false;  ///< Some sequences have no frames.
  bool wandering = false;  ///< Windows may move back, and past the target's end.
  std::uint64_t salt = 0;  ///< Sets apart the random numbers of recipes that are run with one seed.

  /// Arrays that are given outright: any of the op's inputs, `row`, or `am` and `lm` to be added up.
  Arrays given;

  /// False if every seed gives the same problem.
  [[nodiscard]] bool is_seeded() const;
  /// `sizes`, with the axes that follow from the op and the other fields.
  [[nodiscard]] Sizes problem_sizes() const;
};

/// A valid problem, rounded to `dtype`. Throws InputError if the given arrays do not make one.
[[nodiscard]] Problem generate(const Recipe& recipe, std::uint64_t seed, Dtype dtype);

/// A recipe for any op, with any options, biased to edges. Few are large.
[[nodiscard]] Recipe random_recipe(std::uint64_t seed);

/// The number of inputs plus the number of lattice cells: a measure of time and memory.
[[nodiscard]] double problem_cost(Op op, const Sizes& sizes);

}  // namespace losscheck
