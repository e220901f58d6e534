#include <cmath>

#include "cases/transform.h"
#include "harness/checks/checks.h"

namespace losscheck {

bool check_padding(Trial& trial) {
  const Problem& problem = trial.problem;
  if (problem.op == Op::prune_gather) return false;
  const Sizes sizes = problem.sizes();
  struct Filling {
    std::string name;
    double real;
    Index label;
  };
  // Other kernels may rely on padded labels being classes. Ours take any integer.
  const std::array fillings{
      Filling{"NaN", std::nan(""), trial.is_ours() ? -1 : problem.options.blank},
      Filling{"huge values", facts(problem.dtype()).largest / 2, trial.is_ours() ? 1'000'000'007 : sizes.classes - 1}};
  bool tried = false;
  for (const Filling& filling : fillings) {
    // Some libraries take no spare padding, but a ragged batch has some in any case.
    for (const bool grown : {true, false}) {
      const std::string label = (grown ? "with more padding, full of " : "with its padding full of ") + filling.name;
      Subject& padded = trial.subject.variant(label + std::to_string(filling.label), [&] {
        const Index symbols = sizes.symbols + (problem.couples_batch() ? 0 : 2);
        return with_padding_values(grown ? with_padded_sizes(problem, sizes.frames + 3, symbols) : problem,
                                   filling.real, filling.label);
      });
      const auto run = trial.call(label, padded);
      if (!run) continue;
      Arrays earlier = resize(problem.op, trial.baseline().outputs(), padded.problem.sizes());
      if (grown) earlier.erase("ranges");  // Padded frames have windows too.
      trial.batch_changed_bits |= !trial.require_unchanged(*run, earlier);
      tried = true;
      break;
    }
  }
  return tried;
}

}  // namespace losscheck
