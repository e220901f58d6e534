#include "harness/checks/checks.h"

#include <cmath>
#include <numeric>

#include "cases/errors.h"
#include "cases/transform.h"

namespace losscheck {

const std::vector<Check>& all_checks() {
  constexpr double any_size = HUGE_VAL;
  constexpr double medium_cost = 2e6;
  static const std::vector<Check> table{
      {"accuracy", "loss and gradient are within budget of the reference, with unequal grad_loss too", check_accuracy,
       any_size, false},
      {"invariants", "the loss is not negative, gradient rows sum to zero, and padding gets exactly zero",
       check_invariants, any_size, false},
      {"repeatability", "the same bits on a rerun, after other problems, and in a fresh process", check_repeatability,
       any_size, false},
      {"batch", "a sequence gives the same answer alone, in a batch and in another order", check_batch, small_cost,
       false},
      {"memory", "poisoned outputs and workspace change nothing; guard bands and inputs stay intact", check_memory,
       medium_cost, false},
      {"padding", "more padding, full of NaN, huge values and junk labels, changes nothing", check_padding, small_cost,
       false},
      {"layout", "strided, unaligned or misplaced arrays give the answer, or an error that names them", check_layout,
       small_cost, false},
      {"concurrency", "several threads and streams at once give the answer of one alone", check_concurrency, small_cost,
       false},
      {"bad_input", "labels, lengths and ranges out of bounds are refused or flagged", check_bad_input, small_cost,
       true},
      {"pipeline", "simple loss, ranges, gather and pruned loss, each on the last one's outputs, and their laws",
       check_pipeline, any_size, false},
  };
  return table;
}

const Check& find_check(const std::string& name) {
  std::vector<std::string> known;
  for (const Check& check : all_checks()) {
    if (name == known.emplace_back(check.name)) return check;
  }
  refuse_unknown("check", name, known);
}

Subject& reversed_batch(Subject& subject) {
  return subject.variant("reversed", [&] {
    std::vector<Index> order(subject.problem.sizes().batch);
    std::iota(order.rbegin(), order.rend(), 0);
    return select_sequences(subject.problem, order);
  });
}

Subject& other_lengths(Subject& subject) {
  return subject.variant("other lengths", [&] {
    Problem other = reversed_batch(subject).problem;
    const auto kept = [&](const char* name) { return other[name].same_bits(subject.problem[name]); };
    if (other.op == Op::prune_gather || other.sizes().batch == 0 || !kept("input_lengths") || !kept("target_lengths"))
      return other;
    for (const char* name : {"input_lengths", "target_lengths"}) {
      Tensor& lengths = other.inputs[name] = other[name].clone();
      if (lengths.get(0) > 1) lengths.set(0, lengths.get(0) - 1);
    }
    return other;
  });
}

}  // namespace losscheck
