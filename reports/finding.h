#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cases/problem.h"
#include "reports/contract.h"
#include "reports/pattern.h"
#include "reports/symptoms.h"

namespace losscheck {

/// Which requirement a call broke. `printed` is a notice, and fails nothing.
enum class FindingKind {
  wrong_value,
  different_bits,
  error,
  crash,
  timeout,
  out_of_memory,
  wrong_shape,
  memory_damage,
  accepted_bad_input,
  negative_loss,
  impossible_gradient,
  nonzero_padding,
  nonzero_row_sum,
  broken_law,
  printed,
};
template <>
struct Ids<FindingKind> {
  static constexpr const char* noun = "kind";
  static constexpr std::array ids{"wrong_value",
                                  "different_bits",
                                  "error",
                                  "crash",
                                  "timeout",
                                  "out_of_memory",
                                  "wrong_shape",
                                  "memory_damage",
                                  "accepted_bad_input",
                                  "negative_loss",
                                  "impossible_gradient",
                                  "nonzero_padding",
                                  "nonzero_row_sum",
                                  "broken_law",
                                  "printed"};
};

/// How far one output is from the reference.
struct OutputErrors {
  double max_abs = 0;
  double max_rel = 0;      ///< Over the elements whose reference exceeds their budget.
  double over_budget = 0;  ///< The largest error, in units of its element's budget.
  Index count_over = 0;
  Index compared = 0;
  Index max_abs_at = 0;  ///< These three are flat indices.
  Index max_rel_at = 0;
  Index worst_at = 0;
  double got = 0;  ///< These three belong to `worst_at`.
  double expected = 0;
  double allowed = 0;
};
using Errors = std::map<std::string, OutputErrors>;

[[nodiscard]] inline double largest(const Errors& errors, double OutputErrors::*field) {
  double result = 0;
  for (const auto& entry : errors) result = std::max(result, entry.second.*field);
  return result;
}

/// What a report keeps of one call of a candidate.
struct CallRecord {
  std::string label;
  Problem problem;
  Arrays outputs;
};

/// One stage of the worst sequence, frame by position (or by class, for a gradient that has no positions).
struct LatticeView {
  std::string columns;
  Tensor reference;
  Tensor candidate;
  Tensor over_budget;  ///< NaN outside a pruned band, as are the other two.
};

/// Where a divergence starts, and what it looks like.
struct Diagnosis {
  Pattern pattern{};
  std::string evidence{};           ///< This problem's particulars.
  std::vector<Pattern> triggers{};  ///< What the problem must have for the fault to show; none if that is unknown.
  std::string experiment{};         ///< How they were found.
  std::string stage{};
  std::string location{};
  Index sequence = 0;  ///< The worst one. The rest is about it: its first bad cell, and its views.
  std::string view{};
  Index frame = -1;
  Index column = -1;
  std::map<std::string, LatticeView> views{};
};

/// A divergence, with all its evidence.
struct Finding {
  std::string check;
  std::string call;  ///< The id of the call that went wrong, among those of its check.
  FindingKind kind = FindingKind::wrong_value;
  std::string message{};
  Symptoms symptoms{};
  CallRecord shown{};                 ///< The call that went wrong.
  Index run = 0;                      ///< Its place in `history`.
  std::vector<CallRecord> history{};  ///< The check's calls so far. The first is the problem as it was given.
  Arrays reference{};
  std::vector<double> loss_weights{};  ///< If the loss is one number: each sequence's weight in it.
  Errors errors{};
  Diagnosis diagnosis{};
  Assumptions excuse{};    ///< Those under which it was seen to go away.
  Index calls_before = 0;  ///< How many calls the candidate had had, in the whole run, before those of `history`.
};

/// Who was judged on what.
struct Origin {
  std::string case_name;  ///< Or the input file's name.
  std::uint64_t seed = 0;
  std::string candidate;
  std::string device;
  std::string dtype;
  std::string budget;
  std::string input_hash;  ///< Of the input file, if there is one.
};

using Environment = std::map<std::string, std::string>;

}  // namespace losscheck
