#pragma once

#include <cstdint>
#include <limits>

#include "cases/problem.h"

namespace losscheck {

enum class Logits {
  random,
  constant,  ///< Every row is `row`, or zeros.
  peaked,    ///< Noise, plus `margin` on the classes of one alignment.
  trained,   ///< Likewise, with margins that vary and one row in ten that is wrong.
  opposed,   ///< `am` and `lm` peak on different classes.
};
enum class Labels { random, alternating, equal };
enum class Lengths { full, ragged, speech };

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

  /// Arrays that are given outright: any of the op's inputs, `row`, or `am` and `lm` to be added up.
  Arrays given;

  /// False if every seed gives the same problem.
  [[nodiscard]] bool is_seeded() const;
  /// `sizes`, with the axes that follow from the op and the other fields.
  [[nodiscard]] Sizes problem_sizes() const;
};

/// A valid problem, rounded to `dtype`. Throws InputError if the given arrays do not make one.
[[nodiscard]] Problem generate(const Recipe& recipe, std::uint64_t seed, Dtype dtype);

/// A small recipe for any op, with any options, biased to edges.
[[nodiscard]] Recipe random_recipe(std::uint64_t seed);

/// The number of inputs plus the number of lattice cells: a measure of time and memory.
[[nodiscard]] double problem_cost(Op op, const Sizes& sizes);

}  // namespace losscheck
