#pragma once

#include <array>

#include "cases/problem.h"
#include "losscheck/kernels.h"

/// From the project's problem types to the kernels' C API, for the harness and the Python package.
namespace losscheck {

static_assert(static_cast<int>(Dtype::bfloat16) == LOSSCHECK_BFLOAT16 &&
              static_cast<int>(Dtype::int64) == LOSSCHECK_INT64);
static_assert(static_cast<int>(Op::rnnt_simple) == LOSSCHECK_RNNT_SIMPLE && static_cast<int>(Op::tdt) == LOSSCHECK_TDT);
static_assert(static_cast<int>(Topology::constrained) == LOSSCHECK_CONSTRAINED);

constexpr std::array<std::pair<const char*, losscheck_stage>, 6> kernel_stages{{
    {"symbol_occupancy", LOSSCHECK_SYMBOL_OCCUPANCY},
    {"blank_occupancy", LOSSCHECK_BLANK_OCCUPANCY},
    {"symbol_score", LOSSCHECK_SYMBOL_SCORE},
    {"blank_score", LOSSCHECK_BLANK_SCORE},
    {"alpha", LOSSCHECK_ALPHA},
    {"beta", LOSSCHECK_BETA},
}};

/// `array(name)` gives each array, or an empty one.
template <typename FindArray>
losscheck_problem kernel_problem(Op op, const Sizes& sizes, const Options& options, const FindArray& array) {
  return {.op = spec(op).is_loss() ? static_cast<losscheck_op>(op) : LOSSCHECK_RNNT_PRUNED,
          .batch = sizes.batch,
          .frames = sizes.frames,
          .symbols = sizes.symbols,
          .classes = sizes.classes,
          .width = sizes.width,
          .duration_count = sizes.durations,
          .logits = array("logits"),
          .am = array("am"),
          .lm = array("lm"),
          .targets = array("targets"),
          .input_lengths = array("input_lengths"),
          .target_lengths = array("target_lengths"),
          .ranges = array("ranges"),
          .durations = array("durations"),
          .blank = options.blank,
          .topology = static_cast<losscheck_topology>(options.rnnt_type),
          .log_scores = options.normalize ? 0 : 1,
          .zero_infinity = options.zero_infinity ? 1 : 0,
          .hat = options.hat ? 1 : 0,
          .delay_penalty = options.delay_penalty,
          .fastemit_lambda = options.fastemit_lambda,
          .clamp = options.clamp,
          .lm_only_scale = options.lm_only_scale,
          .am_only_scale = options.am_only_scale,
          .sigma = options.sigma,
          .loss_only = 0};
}

}  // namespace losscheck
