#pragma once

#include "harness/checks/trial.h"

namespace losscheck {

/// Checks that make one or two calls keep to problems of this cost, unless they are asked for by name.
constexpr double medium_cost = 2e6;

struct Check {
  std::string name;
  std::string description;
  void (*run)(Trial& trial);
  bool (*applies)(const Problem& problem);
  double largest_cost = HUGE_VAL;          ///< Past this it runs only when it is asked for by name.
  std::optional<Promise> needs_promise{};  ///< Likewise for a candidate that does not make this one.
  bool needs_calls = true;                 ///< It has nothing to say on the baseline alone, and so none on a dump.
  bool comes_first = false;    ///< Beside a finding of its own, those of later checks are likely the same fault.
  bool judges_answer = false;  ///< It runs even on a case that asks for the least effort.
};

/// In the order in which they run.
[[nodiscard]] const std::vector<Check>& all_checks();
[[nodiscard]] const Check& find_check(const std::string& name);

void check_accuracy(Trial& trial);
void check_invariants(Trial& trial);
void check_repeatability(Trial& trial);
void check_batch(Trial& trial);
void check_memory(Trial& trial);
void check_padding(Trial& trial);
void check_layout(Trial& trial);
void check_concurrency(Trial& trial);
void check_bad_input(Trial& trial);
void check_pipeline(Trial& trial);

/// The id of the call that `repeatability` makes in a new process.
constexpr const char* fresh_process_call = "fresh_process";
/// That of the calls that `concurrency` makes at once.
constexpr const char* threads_call = "threads";

// What several checks use.

[[nodiscard]] Subject& reversed_batch(Subject& subject);
/// Calls the candidate on the same shapes with other lengths, and requires the answer unless that has an edge.
std::optional<Call> call_with_other_lengths(Trial& trial);
/// An ordinary problem with the op, dtype and options of `like`: no edge of any kind.
[[nodiscard]] Problem plain_problem(const Problem& like, const Sizes& sizes);

}  // namespace losscheck
