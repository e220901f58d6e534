#pragma once

#include "kernels/api/op_table.h"
#include "kernels/device/wide.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

struct Sequence {
  /// The bits of `marks`.
  static constexpr int hard_pairs = 1;    ///< The simple loss had to sum some normaliser directly.
  static constexpr int deep = 2;          ///< See device/wide.h.
  static constexpr int unresolved = 4;    ///< Too deep for a gradient.
  static constexpr int unnormalised = 8;  ///< Some row of log-scores is more than log-probabilities could be.

  int frames;     ///< T_b. It is 0 for a sequence with a bad `status`, so that no later kernel touches its inputs.
  int symbols;    ///< U_b
  int slots;      ///< Its distinct classes, with the blank.
  int status;     ///< The C API's status bits.
  int invalid;    ///< Not 0 if a row holds NaN or +inf, or once the sequence has proved unresolved.
  int has_paths;  ///< Not 0 once the lattice has found the sequence valid and feasible.
  int marks;

  [[nodiscard]] __device__ bool has(int bit) const { return (marks & bit) != 0; }
  /// Any thread may call it. Many rows tend to find the same, so most skip the atomic.
  __device__ void mark(int bit) {
    if (!has(bit)) atomicOr(&marks, bit);
  }
  [[nodiscard]] __device__ bool is_valid() const { return status == 0 && invalid == 0; }
  [[nodiscard]] __device__ bool is_deep() const { return is_valid() && has(deep); }
  /// True if its loss is right, but its gradient is NaN.
  [[nodiscard]] __device__ bool is_unresolved() const { return invalid != 0 && has(unresolved); }
};

/// The integer inputs, checked and copied into the workspace. Later kernels trust them.
///
/// CTC and the simple loss also sum over the positions that share a label. For them each distinct class of a sequence
/// has a *slot*, and the blank has slot 0. Which class gets which slot varies, and no result depends on it.
struct Batch {
  static constexpr int no_slot = -1;

  int64_t size;  ///< B
  int frames;    ///< T
  int symbols;   ///< U
  int classes;   ///< V
  int blank;
  int slots;            ///< The most that a sequence can have; 0 where the op uses none.
  Sequence* sequences;  ///< [B]
  int* labels;          ///< [B, U]
  int* window_starts;   ///< [B, T], or null if the op is not pruned.
  int* durations;       ///< [D]
  int* slot_of_class;   ///< [B, V]
  int* class_of_slot;   ///< [B, slots]

  Batch(const losscheck_problem& problem, Arena& arena);
  /// Queues the checks, and writes `status` unless it is null.
  void prepare(const losscheck_problem& problem, std::int32_t* status, void* stream) const;

  [[nodiscard]] __host__ __device__ int positions() const { return symbols + 1; }
  [[nodiscard]] __device__ int label(int64_t b, int u) const { return labels[b * symbols + u]; }
  [[nodiscard]] __device__ int slot(int64_t b, int v) const { return slot_of_class[b * classes + v]; }
  __device__ void mark_invalid(int64_t b) const { atomicOr(&sequences[b].invalid, 1); }
};

/// What is wrong with a sequence's lengths, as status bits.
__device__ inline int length_faults(int64_t frames, int64_t padded_frames, int64_t symbols, int64_t padded_symbols) {
  const int frames_fault = frames < 0 || frames > padded_frames ? LOSSCHECK_BAD_INPUT_LENGTH : 0;
  const int symbols_fault = symbols < 0 || symbols > padded_symbols ? LOSSCHECK_BAD_TARGET_LENGTH : 0;
  return frames_fault | symbols_fault;
}

/// True if entry r of a frame's ranges lies in 0 .. symbols and follows the frame's first.
__device__ inline bool is_valid_range(const Indices& ranges, int64_t b, int64_t t, int r, int symbols) {
  const int64_t position = ranges(b, t, r);
  return position >= r && position <= symbols && position - r == ranges(b, t, 0);
}

/// True if the total weight of the paths is meant to be at most 1.
inline bool is_probability(const losscheck_problem& problem) {
  return (problem.log_scores == 0 || problem.log_scores == LOSSCHECK_LOG_PROBABILITIES) && problem.delay_penalty == 0;
}

/// Turns the total weight of a sequence's paths into its loss: max(factor * log(total), floor).
template <typename Real>
struct LossOutput {
  Real* losses;           ///< [B]
  TwoFloat<Real> factor;  ///< -(1 + fastemit_lambda)
  Real floor;             ///< 0 where the total is a probability, so that rounding cannot give a negative loss.
  Real infeasible;        ///< The loss of a sequence with no path.

  LossOutput(const losscheck_problem& problem, void* loss)
      : losses(static_cast<Real*>(loss)),
        factor(to_two_float<Real>(-1 - problem.fastemit_lambda)),
        floor(is_probability(problem) ? 0 : -Format<Real>::infinity),
        infeasible(problem.zero_infinity != 0 ? 0 : Format<Real>::infinity) {}

  [[nodiscard]] __device__ Real floored(const Sequence& sequence, Real loss) const {
    return loss < floor && !sequence.has(Sequence::unnormalised) ? floor : loss;
  }

  /// A deep sequence is marked, and left to its own solver.
  __device__ void store(Sequence& sequence, int64_t b, Extended<Real> total) const {
    constexpr Real deep_exponent = deep_score * Format<Real>::log2_e / 2;
    if (!total.is_zero() && fabs(total.exponent) > deep_exponent) sequence.marks |= Sequence::deep;
    if (sequence.is_deep()) return;
    sequence.has_paths = sequence.is_valid() && !total.is_zero() ? 1 : 0;
    const Real loss = total.is_zero() ? infeasible : floored(sequence, (extended_log(total) * factor).high);
    losses[b] = to_output<Real>(sequence.is_valid() ? loss : canonical_nan<Real>());
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
