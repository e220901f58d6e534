#include <fmt/format.h>

#include <numeric>
#include <set>

#include "cases/transform.h"
#include "harness/checks/checks.h"

namespace losscheck {

bool check_batch(Trial& trial) {
  const Problem& problem = trial.problem;
  const Index batch = problem.sizes().batch;
  if (batch == 0 || problem.couples_batch()) return false;
  bool tried = false;
  const auto require_rows = [&](const std::string& label, Subject& variant, const std::vector<Index>& rows) {
    const auto run = trial.call(label, variant);
    if (!run) return;
    const Arrays selected = select_sequences(problem.op, trial.baseline().outputs(), rows);
    trial.batch_changed_bits |= !trial.require_unchanged(*run, resize(problem.op, selected, variant.problem.sizes()));
    tried = true;
  };

  if (batch == 1) {
    require_rows("twice in one batch",
                 trial.subject.variant("doubled",
                                       [&] {
                                         return select_sequences(problem, {0, 0});
                                       }),
                 {0, 0});
    return tried;
  }
  std::vector<Index> reversed(batch);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  require_rows("in reverse order", reversed_batch(trial.subject), reversed);

  const Index shortest = std::ranges::min(reversed, {}, [&](Index b) { return problem.frames(b); });
  for (const Index b : std::set<Index>{0, shortest, batch - 1}) {
    const std::string label = fmt::format("sequence {} alone", b);
    require_rows(label, trial.subject.variant(label, [&] { return trimmed(select_sequences(problem, {b})); }), {b});
  }
  return tried;
}

}  // namespace losscheck
