#pragma once

// One row for each losscheck_op: what builds it, and what the shared stages need to know of it.
#include "kernels/api/arguments.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

struct LossUser;

/// Each builds its loss for the problem's dtype, and hands it to `user`. They have a file each in kernels/ops/.
void use_ctc(const losscheck_problem& problem, Arena& arena, LossUser user);
void use_rnnt(const losscheck_problem& problem, Arena& arena, LossUser user);
void use_simple(const losscheck_problem& problem, Arena& arena, LossUser user);
void use_tdt(const losscheck_problem& problem, Arena& arena, LossUser user);
void use_multi_blank(const losscheck_problem& problem, Arena& arena, LossUser user);

/// The options, as bits. Every loss takes `blank` and `zero_infinity`.
namespace takes {
constexpr unsigned topology = 1U << 0U;
constexpr unsigned log_scores = 1U << 1U;
constexpr unsigned hat = 1U << 2U;
constexpr unsigned delay_penalty = 1U << 3U;
constexpr unsigned fastemit_lambda = 1U << 4U;
constexpr unsigned clamp = 1U << 5U;
constexpr unsigned smoothing = 1U << 6U;  ///< lm_only_scale and am_only_scale
constexpr unsigned sigma = 1U << 7U;
constexpr unsigned joiner_options = topology | log_scores | hat | delay_penalty | fastemit_lambda | clamp;
}  // namespace takes

/// What the D `durations` belong to. An op that has any is solved by lattices/jump_lattice.h.
enum class Durations {
  none,
  of_extra_inputs,  ///< The D inputs after a row's classes. They ascend, from 0 or more.
  of_extra_blanks,  ///< The D classes below `blank`, which no label may be. Each is 1 or more.
};

struct OpRow {
  void (*use)(const losscheck_problem& problem, Arena& arena, LossUser user);
  unsigned options;
  Durations durations = Durations::none;
};

/// In the order of losscheck_op.
constexpr std::array op_table{
    OpRow{.use = use_ctc, .options = takes::log_scores},
    OpRow{.use = use_rnnt, .options = takes::joiner_options},
    OpRow{.use = use_simple, .options = takes::topology | takes::delay_penalty | takes::smoothing},
    OpRow{.use = use_rnnt, .options = takes::joiner_options},
    OpRow{.use = use_tdt, .options = takes::sigma, .durations = Durations::of_extra_inputs},
    OpRow{.use = use_multi_blank, .options = takes::sigma, .durations = Durations::of_extra_blanks},
};

/// This and the rest need an `op` that is in the table.
inline const OpRow& op_row(const losscheck_problem& problem) { return op_table[problem.op]; }

inline bool has_durations(const losscheck_problem& problem) { return op_row(problem).durations != Durations::none; }

/// How many inputs follow the V classes in a row of logits.
inline int64_t extra_inputs(const losscheck_problem& problem) {
  return op_row(problem).durations == Durations::of_extra_inputs ? problem.duration_count : 0;
}

/// How many classes below `blank` are blanks too.
inline int64_t extra_blanks(const losscheck_problem& problem) {
  return op_row(problem).durations == Durations::of_extra_blanks ? problem.duration_count : 0;
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
