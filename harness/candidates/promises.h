#pragma once

#include <set>

#include "reports/ids.h"

namespace losscheck {

/// What a candidate can be held to, beyond what all are. docs/candidates.md describes them for users.
enum class Promise {
  strict_budget,  ///< Its default budget is the strict one.
  same_bits,      ///< What must not change its answer does not change its bits either.
  any_padding,    ///< Padded labels may be any integer, not only classes.
  any_layout,     ///< It takes all strides, alignments and integer widths, and refuses none.
  graph_capture,  ///< It can be captured in a CUDA graph.
  no_frames,      ///< It answers on a batch or a sequence without frames, and as we define it.
  checks_input,   ///< It refuses labels, lengths and ranges that are out of bounds, or gives a NaN loss.
  lean_memory,    ///< It needs no more memory than the problem does, so to run out is the machine's limit.
};
template <>
struct Ids<Promise> {
  static constexpr const char* noun = "promise";
  static constexpr std::array ids{"strict_budget", "same_bits", "any_padding",  "any_layout",
                                  "graph_capture", "no_frames", "checks_input", "lean_memory"};
};

using Promises = std::set<Promise>;

/// Our own code makes them all.
[[nodiscard]] inline Promises all_promises() { return all_values<Promise>(); }

}  // namespace losscheck
