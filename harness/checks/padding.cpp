#include <cmath>

#include "cases/transform.h"
#include "harness/checks/checks.h"

namespace losscheck {
namespace {

struct Filling {
  std::string call;
  std::string words;
  double real;
  Index label;
};

/// Returns false if the candidate gave no answer.
bool try_filling(Trial& trial, const Filling& filling, bool grown) {
  constexpr Index more_frames = 3;
  constexpr Index more_symbols = 2;
  const Problem& problem = trial.problem;
  const std::string label = (grown ? "with more padding, full of " : "with its padding full of ") + filling.words;
  Subject& padded = trial.subject.variant(label + std::to_string(filling.label), [&] {
    const Sizes sizes = problem.sizes();
    const Index symbols = sizes.symbols + (problem.keeps(Law::independent_sequences) ? more_symbols : 0);
    return with_padding_values(grown ? with_padded_sizes(problem, sizes.frames + more_frames, symbols) : problem,
                               filling.real, filling.label);
  });
  const auto call =
      trial.attempt({filling.call, label, Pattern{PatternId::depends_on_padding}}, padded.problem, &padded, {});
  if (!call) return false;
  if (!trial.require_answer(*call)) return false;
  Arrays earlier = resize(problem.op, trial.baseline().outputs(), padded.problem.sizes());
  if (grown) earlier.erase(names::ranges);  // Padded frames have windows too.
  if (!trial.require_unchanged(*call, trial.subject, earlier)) trial.record.batch_changed_bits = true;
  return true;
}

}  // namespace

void check_padding(Trial& trial) {
  const Problem& problem = trial.problem;
  // Unless it promises more, a kernel may rely on padded labels being classes.
  const bool takes_any_label = trial.is_promised(Promise::any_padding);
  const double huge = std::min(facts(problem.dtype()).largest, facts(trial.subject.working()).largest) / 2;
  const Index low_label = takes_any_label ? -1 : problem.options.blank;
  const Index high_label = takes_any_label ? 1'000'000'007 : problem.sizes().classes - 1;
  const Filling with_nan{.call = "nan_padding", .words = "NaN", .real = std::nan(""), .label = low_label};
  const Filling with_zeros{.call = "zero_padding", .words = "zeros", .real = 0, .label = low_label};
  const std::array fillings{trial.assumes(Assumption::finite_padding) ? with_zeros : with_nan,
                            Filling{.call = "huge_padding", .words = "huge values", .real = huge, .label = high_label}};
  for (const Filling& filling : fillings) {
    // Some libraries take no spare padding, but a ragged batch has some in any case.
    if (!try_filling(trial, filling, true)) try_filling(trial, filling, false);
  }
}

}  // namespace losscheck
