#include <algorithm>

#include "harness/checks/checks.h"

namespace losscheck {
namespace {

/// Looks at the error itself, not at a traceback above it.
bool names_an_argument(const std::string& message) {
  const std::string error = message.substr(0, message.find("\nTraceback"));
  constexpr std::array words{"logit",  "log_prob", "acts",     "input",     "target", "label", "symbol",
                             "length", "range",    "duration", "occupancy", "grad",   "am ",   "lm "};
  return std::ranges::any_of(words, [&](const char* word) { return error.find(word) != std::string::npos; });
}

}  // namespace

bool check_layout(Trial& trial) {
  constexpr std::array<std::pair<Layout, const char*>, 7> layouts{{
      {Layout::time_major, "with time-major strides"},
      {Layout::strided, "with every array a slice of a larger one"},
      {Layout::unaligned, "with unaligned arrays"},
      {Layout::wide_indices, "with int64 targets and lengths"},
      {Layout::host_indices, "with targets and lengths on the host"},
      {Layout::far_indices, "with targets and lengths on another device"},
      {Layout::in_place, "with the gradient written over the logits"},
  }};
  bool tried = false;
  for (const auto& [layout, label] : layouts) {
    const Conditions conditions = trial.scheduled({.layout = layout});
    Outcome outcome = trial.candidate.run(trial.problem, conditions);
    if (outcome.kind == Outcome::Kind::unsupported) continue;
    tried = true;
    const bool may_refuse = !trial.is_ours() || layout == Layout::host_indices || layout == Layout::far_indices;
    if (outcome.kind == Outcome::Kind::error && may_refuse && names_an_argument(outcome.message)) continue;
    const Run run = trial.record(label, trial.problem, &trial.subject, conditions, std::move(outcome));
    trial.require_answer(run);
    trial.require_unchanged(run, trial.baseline().outputs());
  }
  return tried;
}

}  // namespace losscheck
