#include <fmt/format.h>

#include <numeric>
#include <set>

#include "cases/transform.h"
#include "harness/checks/checks.h"

namespace losscheck {

void check_batch(Trial& trial) {
  const Problem& problem = trial.problem;
  const Index batch = problem.sizes().batch;
  const auto require_rows = [&](const char* id, const std::string& label, Subject& variant,
                                const std::vector<Index>& rows) {
    const auto call = trial.call({id, label, Pattern{PatternId::depends_on_batch}}, variant);
    if (!call) return;
    const Arrays selected = select_sequences(problem.op, trial.baseline().outputs(), rows);
    if (!trial.require_unchanged(*call, trial.subject, resize(problem.op, selected, variant.problem.sizes())))
      trial.record.batch_changed_bits = true;
  };

  if (batch == 1) {
    const std::vector<Index> twice{0, 0};
    Subject& doubled = trial.subject.variant("doubled", [&] { return select_sequences(problem, twice); });
    require_rows("doubled", "twice in one batch", doubled, twice);
    return;
  }
  std::vector<Index> reversed(batch);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  require_rows("reversed", "in reverse order", reversed_batch(trial.subject), reversed);

  const Index shortest = std::ranges::min(reversed, {}, [&](Index b) { return problem.frames(b); });
  for (const Index b : std::set<Index>{0, shortest, batch - 1}) {
    const std::string label = fmt::format("sequence {} alone", b);
    Subject& alone = trial.subject.variant(label, [&] { return trimmed(select_sequences(problem, {b})); });
    require_rows("alone", label, alone, {b});
  }
}

}  // namespace losscheck
