#include "harness/checks/checks.h"

#include <cmath>
#include <numeric>

#include "cases/errors.h"
#include "cases/generate/recipe.h"
#include "cases/transform.h"

namespace losscheck {

namespace {

bool any_problem(const Problem& /*problem*/) { return true; }
bool is_loss(const Problem& problem) { return spec(problem.op).is_loss(); }
bool has_sequences(const Problem& problem) { return problem.sizes().batch > 0; }
bool has_independent_sequences(const Problem& problem) {
  return has_sequences(problem) && problem.keeps(Law::independent_sequences);
}
bool has_lengths(const Problem& problem) { return problem.has_lengths(); }
bool starts_pipeline(const Problem& problem) {
  return spec(problem.op).starts_pipeline && problem.options.range_width > 0;
}

Problem with_other_lengths(Subject& subject) {
  Problem other = reversed_batch(subject).problem;
  const auto kept = [&](const char* name) { return other[name].same_bits(subject.problem[name]); };
  if (!has_lengths(other) || !has_sequences(other) || !kept(names::input_lengths) || !kept(names::target_lengths))
    return other;
  for (const char* name : {names::input_lengths, names::target_lengths}) {
    Tensor& lengths = other.inputs[name] = other[name].clone();
    if (lengths.get(0) > 1) lengths.set(0, lengths.get(0) - 1);
  }
  return other;
}

}  // namespace

const std::vector<Check>& all_checks() {
  static const std::vector<Check> table{
      {.name = "accuracy",
       .description = "loss and gradient are within budget of the reference, with unequal grad_loss too",
       .run = check_accuracy,
       .applies = any_problem,
       .needs_calls = false,
       .comes_first = true,
       .judges_answer = true},
      {.name = "invariants",
       .description = "the loss is not negative, gradient rows sum to zero, and padding gets exactly zero",
       .run = check_invariants,
       .applies = is_loss,
       .needs_calls = false,
       .comes_first = true,
       .judges_answer = true},
      {.name = "repeatability",
       .description = "the same bits on a rerun, after other problems, and in a fresh process",
       .run = check_repeatability,
       .applies = any_problem},
      {.name = "batch",
       .description = "a sequence gives the same answer alone, in a batch and in another order",
       .run = check_batch,
       .applies = has_independent_sequences,
       .largest_cost = small_cost},
      {.name = "memory",
       .description = "poisoned outputs and workspace change nothing; guard bands and inputs stay intact",
       .run = check_memory,
       .applies = any_problem,
       .largest_cost = medium_cost},
      {.name = "padding",
       .description = "more padding, full of NaN, huge values and junk labels, changes nothing",
       .run = check_padding,
       .applies = has_lengths,
       .largest_cost = medium_cost},
      {.name = "layout",
       .description = "strided, unaligned or misplaced arrays give the answer, or an error that names them",
       .run = check_layout,
       .applies = any_problem,
       .largest_cost = small_cost},
      {.name = "concurrency",
       .description = "several threads and streams at once give the answer of one alone",
       .run = check_concurrency,
       .applies = any_problem,
       .largest_cost = small_cost},
      {.name = "bad_input",
       .description = "labels, lengths and ranges out of bounds are refused or flagged",
       .run = check_bad_input,
       .applies = has_sequences,
       .largest_cost = small_cost,
       .needs_promise = Promise::checks_input},
      {.name = "pipeline",
       .description = "simple loss, ranges, gather and pruned loss, each on the last one's outputs, and their laws",
       .run = check_pipeline,
       .applies = starts_pipeline,
       .judges_answer = true},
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

std::optional<Call> call_with_other_lengths(Trial& trial) {
  Subject& other = trial.subject.variant("other lengths", [&] { return with_other_lengths(trial.subject); });
  std::optional<Call> call = trial.call({"other_lengths", "the same shapes with other lengths"}, other);
  if (call && other.has_finite_losses() && !trial.was_reported(other)) trial.require_accurate(*call);
  return call;
}

Problem plain_problem(const Problem& like, const Sizes& sizes) {
  Recipe recipe;
  recipe.op = like.op;
  recipe.options = like.options;
  recipe.options.blank = like.options.blank == 0 ? 0 : sizes.classes - 1;
  recipe.sizes = sizes;
  recipe.labels = Labels::alternating;
  recipe.weighted = like.inputs.contains(names::grad_loss);
  return generate(recipe, 0, like.dtype());
}

}  // namespace losscheck
