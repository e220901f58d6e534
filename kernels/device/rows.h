#pragma once

// The softmax of long rows, and its gradient: the two passes over the logits, which take most of a loss's time.
//
// Each lane of a warp *owns* one row, and does that row's index arithmetic and scalar work. The warp then sweeps the
// owned rows a few at a time, a group of lanes to each. The group's size, and so the order of every sum, depends on the
// number of classes alone.
#include "kernels/device/views.h"
#include "kernels/device/wide.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

constexpr int packs_per_lane = 4;
constexpr int classes_per_lane = packs_per_lane * pack_size;

/// How a launch shares out rows.
struct RowPlan {
  /// Enough warps to fill a GPU.
  static constexpr int64_t enough_warps = 16384;
  /// Past this many classes a row's scalar work hardly counts, so a warp takes fewer rows.
  static constexpr int long_row = 2048;

  int64_t rows;
  int classes;
  int group_bits = 0;  ///< A group has 2^group_bits lanes.
  int rows_per_warp;

  /// A group is the fewest lanes that hold a whole row at once, up to a warp. A warp starts with one row for each of
  /// its groups, and takes more, to share out the scalar work, as long as that leaves `enough_warps`. For example, 100
  /// classes need 7 lanes of 16, so a group has 8. A warp takes 4 rows, or 8 from 131,072 rows on.
  RowPlan(int64_t row_count, int64_t class_count) : rows(row_count), classes(static_cast<int>(class_count)) {
    const int lanes_needed = lesser(divide_up(classes, classes_per_lane), warp_size);
    while (group() < lanes_needed) ++group_bits;

    const int groups_per_warp = warp_size / group();
    const int most_rows = greater(groups_per_warp, classes > long_row ? 2 : 8);
    rows_per_warp = groups_per_warp;
    while (rows_per_warp < most_rows) {
      const int64_t warps_if_doubled = rows / rows_per_warp / 2;
      if (warps_if_doubled < enough_warps) break;
      rows_per_warp *= 2;
    }
  }

  [[nodiscard]] __host__ __device__ int group() const { return 1 << group_bits; }
  [[nodiscard]] int64_t threads() const { return divide_up(rows, rows_per_warp) * warp_size; }

  /// The same sums, for a kernel in which every lane owns a row.
  [[nodiscard]] __device__ RowPlan for_all_lanes() const {
    RowPlan plan = *this;
    plan.rows_per_warp = warp_size;
    return plan;
  }

  /// The row that the calling lane owns, or -1.
  [[nodiscard]] __device__ int64_t owned_row() const {
    const int64_t row = global_warp() * rows_per_warp + lane_index();
    return lane_index() < rows_per_warp && row < rows ? row : -1;
  }
};

/// A lane's part in one pass of the warp over some of its rows.
struct RowPass {
  int owner;      ///< The lane that owns the row which this lane's group works on.
  int member;     ///< This lane's place in its group.
  int own_group;  ///< The first lane of the group that works on this lane's own row, or -1 if none does.
};

/// Calls `work(pass)`, in all lanes together, until every row whose owner passes `wanted` has been worked on.
/// With groups of 8, the first pass gives lanes 0-7 the row of lane 0, lanes 8-15 that of lane 1, and so on to lane
/// 3's; the second pass takes the rows of lanes 4 to 7.
template <typename Work>
__device__ inline void for_each_pass(const RowPlan& plan, bool wanted, Work work) {
  const int rows_per_pass = warp_size >> plan.group_bits;
  const unsigned pass_mask = all_lanes >> (warp_size - rows_per_pass);
  const unsigned owners = __ballot_sync(all_lanes, wanted);
  const int lane = lane_index();
  for (int first = 0; first < plan.rows_per_warp; first += rows_per_pass) {
    const unsigned owners_in_pass = (owners >> first) & pass_mask;
    if (owners_in_pass == 0) continue;
    const bool own_turn = lane >= first && lane < first + rows_per_pass;
    work(RowPass{.owner = first + (lane >> plan.group_bits),
                 .member = lane & (plan.group() - 1),
                 .own_group = own_turn ? (lane - first) << plan.group_bits : -1});
  }
}

/// A row's probabilities are exp(x - shift) * scale.
template <typename Real>
struct alignas(2 * sizeof(Real)) Normaliser {
  Real shift;
  Real scale;  ///< NaN if the row holds NaN or +inf.

  [[nodiscard]] __device__ bool is_valid() const { return scale > 0; }
  [[nodiscard]] __device__ Real probability(Real x) const { return plain_exp(x - shift) * scale; }
  /// The same in extended range and to full relative precision, times exp(bonus).
  [[nodiscard]] __device__ Extended<Real> weight(Real x, TwoFloat<Real> bonus) const {
    return extended_exp(exact_sum(x, -shift) + bonus, scale);
  }
  [[nodiscard]] __device__ Extended<Real> weight(Real x) const { return extended_exp(exact_sum(x, -shift), scale); }
  /// The logarithm of that weight, for a deep sequence.
  [[nodiscard]] __device__ Wide wide_score(Real x) const { return exact_sum<double>(x, -shift) + wide_log(scale); }
};

/// The sum of exp(x - shift) over a row, whose largest x is at most shift + 1.
template <typename Real>
struct RowSum {
  Real shift;
  Real sum;

  /// With `log_scores` the row is only checked.
  [[nodiscard]] __device__ Normaliser<Real> normaliser(bool log_scores) const {
    // A wholly masked row has sum 0, and any scale gives it probabilities of 0.
    if (sum == 0 || (log_scores && sum > 0)) return {.shift = 0, .scale = 1};
    return {.shift = shift, .scale = 1 / sum};
  }
};

/// The class of a lane's i-th value in the tile that starts at class `first`. A tile is the classes that a group holds
/// at once, and a pack those of one load. The group's members take the packs in turn, so that their loads are adjacent.
__device__ inline int class_in_packs(int first, int i, int member, int group) {
  return first + (i / pack_size * group + member) * pack_size + i % pack_size;
}

/// Loads a lane's share of one tile of a row. Classes past the end read -inf.
/// `row` is the row's offset in `rows`, `first` the tile's first class, and `member` the lane's place among the `group`
/// lanes that share the row. values[i] gets the class that `class_in_packs` gives for i.
template <typename Storage, typename Real>
__device__ inline void load_packs(const Rows<Storage>& rows, int64_t row, int classes, int first, int member, int group,
                                  Real (&values)[classes_per_lane]) {
  if (!rows.packed) {
    LOSSCHECK_UNROLL
    for (int i = 0; i < classes_per_lane; ++i) {
      const int v = class_in_packs(first, i, member, group);
      values[i] = v < classes ? rows.load(row, v) : -Format<Real>::infinity;
    }
    return;
  }
  Pack<Storage> packs[packs_per_lane];
  LOSSCHECK_UNROLL
  for (int i = 0; i < packs_per_lane; ++i) {
    const int v = class_in_packs(first, i * pack_size, member, group);
    const auto masked = static_cast<Storage>(-Format<Real>::infinity);
    packs[i] = {{masked, masked, masked, masked}};
    if (v < classes) packs[i] = *reinterpret_cast<const Pack<Storage>*>(rows.data + row + v);
  }
  LOSSCHECK_UNROLL
  for (int i = 0; i < classes_per_lane; ++i) values[i] = static_cast<Real>(packs[i / pack_size].values[i % pack_size]);
}

/// Sets the class `excluded` to -inf, if it is among the values that `load_packs` gave this lane.
template <typename Real>
__device__ inline void mask_class(int excluded, int first, int member, int group, Real (&values)[classes_per_lane]) {
  LOSSCHECK_UNROLL
  for (int i = 0; i < classes_per_lane; ++i) {
    if (class_in_packs(first, i, member, group) == excluded) values[i] = -Format<Real>::infinity;
  }
}

/// The sum of a lane's values in a fixed tree: each round adds the upper half to the lower. It overwrites them.
template <typename Real>
__device__ inline Real tree_sum(Real (&values)[classes_per_lane]) {
  LOSSCHECK_UNROLL
  for (int half = classes_per_lane / 2; half > 0; half /= 2) {
    // The bound is constant so that the loop unrolls, which keeps the values in registers.
    LOSSCHECK_UNROLL
    for (int i = 0; i < classes_per_lane / 2; ++i) {
      if (i < half) values[i] += values[i + half];
    }
  }
  return values[0];
}

/// The sum of exp(x - shift) over a row, read once by one group, a tile at a time. Where a tile raises the shift:
///
///   total = total * exp(old shift - new shift) + the sum over the tile of exp(x - new shift)
///
/// Every lane of the group gets the result.
template <typename Storage, typename Real = Working<Storage>>
__device__ inline RowSum<Real> group_row_sum(const RowPlan& plan, const Rows<Storage>& rows, int64_t row, int member,
                                             int excluded) {
  const int group = plan.group();
  Real shift = -Format<Real>::largest;
  CompensatedSum<Real> total;
  for (int first = 0; first < plan.classes; first += group * classes_per_lane) {
    Real values[classes_per_lane];
    load_packs(rows, row, row == no_row ? 0 : plan.classes, first, member, group, values);
    if (excluded >= 0) mask_class(excluded, first, member, group, values);

    Real largest = shift;
    LOSSCHECK_UNROLL
    for (const Real value : values) largest = max_of(largest, value);
    largest = group_reduce(largest, group, [](Real a, Real b) { return max_of(a, b); });
    // The shift moves only by a whole unit or more, so that the errors of rescaling fade instead of piling up.
    if (largest > shift + 1) {
      if (first > 0) total.scale(plain_exp(shift - largest));
      shift = largest;
    }

    LOSSCHECK_UNROLL
    for (Real& value : values) value = plain_exp(value - shift);
    total.add(tree_sum(values));
  }
  return {.shift = shift, .sum = group_sum(total.sum, group)};
}

/// The sum of the calling lane's own row, which starts at `own_row`. All lanes must call it.
/// The class `excluded` counts as masked.
template <typename Storage, typename Real = Working<Storage>>
__device__ inline RowSum<Real> sum_rows(const RowPlan& plan, const Rows<Storage>& rows, int64_t own_row,
                                        int excluded = -1) {
  RowSum<Real> own{.shift = 0, .sum = 1};
  for_each_pass(plan, own_row != no_row, [&](RowPass pass) {
    RowSum<Real> found = group_row_sum(plan, rows, shuffle(own_row, pass.owner), pass.member, excluded);
    found = shuffle(found, pass.own_group);
    if (pass.own_group >= 0) own = found;
  });
  return own;
}

/// The normaliser of the calling lane's own row, on the same terms as `sum_rows`.
template <typename Storage, typename Real = Working<Storage>>
__device__ inline Normaliser<Real> normalise_rows(const RowPlan& plan, const Rows<Storage>& rows, int64_t own_row,
                                                  bool log_scores = false, int excluded = -1) {
  return sum_rows(plan, rows, own_row, excluded).normaliser(log_scores);
}

/// The softmax term of one row's gradient: factor * min(scale * exp(x - shift), limit).
/// If `input` is no_row, every class gets `factor` itself.
template <typename Real>
struct SoftmaxTerm {
  int64_t input;   ///< The offset of the row of logits, or no_row.
  int64_t output;  ///< The offset of the row of the gradient, or no_row if there is none to write.
  Real shift;
  Real scale;
  Real factor;

  /// A row of zeros or NaN.
  __device__ static SoftmaxTerm constant(int64_t output, Real value) {
    return {.input = no_row, .output = output, .shift = 0, .scale = 0, .factor = value};
  }
};

/// output[v] = result(input[v]) for two contiguous rows [classes], which may be the same.
/// It takes `Width` classes to a load, with all of a lane's loads of one tile in flight together.
/// Nothing is summed here, so the width is free to follow the alignment.
template <int Width, typename Storage, typename Result>
__device__ inline void transform_row(const Storage* input, Storage* output, int classes, int member, int group,
                                     Result result) {
  struct alignas(Width == pack_size ? alignof(Pack<Storage>) : sizeof(Storage)) Piece {
    Storage values[Width];
  };
  constexpr int pieces = Width == pack_size ? packs_per_lane : classes_per_lane / 2;
  const auto* from = reinterpret_cast<const Piece*>(input);
  auto* to = reinterpret_cast<Piece*>(output);
  const int count = classes / Width;
  for (int first = member; first < count; first += pieces * group) {
    Piece loaded[pieces] = {};
    LOSSCHECK_UNROLL
    for (int i = 0; i < pieces; ++i) {
      if (first + i * group < count) loaded[i] = from[first + i * group];
    }
    LOSSCHECK_UNROLL
    for (int i = 0; i < pieces; ++i) {
      LOSSCHECK_UNROLL
      for (Storage& value : loaded[i].values) value = result(value);
      if (first + i * group < count) to[first + i * group] = loaded[i];
    }
  }
}

/// One group sets all classes of the row at offset `row` to `value`.
template <typename Storage>
__device__ inline void fill_row(const Rows<Storage>& rows, int64_t row, int classes, int member, int group,
                                Storage value) {
  if (!rows.packed) {
    for (int v = member; v < classes; v += group) rows.at(row, v) = value;
    return;
  }
  auto* packs = reinterpret_cast<Pack<Storage>*>(rows.data + row);
  for (int i = member; i < classes / pack_size; i += group) packs[i] = {{value, value, value, value}};
}

/// One group writes one row of the gradient, which may overwrite its logits. All lanes must call it.
/// Afterwards any lane may replace single elements.
template <typename Storage, typename Real>
__device__ inline void write_softmax_term(const RowPlan& plan, const Rows<Storage>& logits, const Rows<Storage>& grad,
                                          SoftmaxTerm<Real> term, int member, Real limit) {
  const int group = plan.group();
  const auto result = [&](Storage input) {
    const Real expected_count = term.scale * plain_exp(static_cast<Real>(input) - term.shift);
    return to_output<Storage>(term.factor * min_of(expected_count, limit));
  };
  if (term.input == no_row) {
    if (term.output != no_row)
      fill_row(grad, term.output, plan.classes, member, group, to_output<Storage>(term.factor));
  } else if (logits.packed && grad.packed) {
    transform_row<pack_size>(logits.data + term.input, grad.data + term.output, plan.classes, member, group, result);
  } else if (logits.class_stride == 1 && grad.class_stride == 1) {
    transform_row<1>(logits.data + term.input, grad.data + term.output, plan.classes, member, group, result);
  } else {
    LOSSCHECK_NO_UNROLL
    for (int v = member; v < plan.classes; v += group) grad.at(term.output, v) = result(logits.at(term.input, v));
  }
  __syncwarp();  // Orders these stores before the callers' replacements.
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
