#include <algorithm>
#include <sstream>

#include "cases/files/problem_file.h"
#include "harness/checks/checks.h"

namespace losscheck {
namespace {

/// True if the error itself, not a traceback below it, has one of the op's arrays as a whole word.
bool names_an_argument(const Problem& problem, const std::string& message) {
  std::string error = message.substr(0, message.find("\nTraceback"));
  std::ranges::replace_if(
      error, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, ' ');
  std::set<std::string> names{"lengths"};
  for (const auto* arrays : {&spec(problem.op).inputs, &spec(problem.op).outputs}) {
    for (const ArraySpec& array : *arrays) {
      if (arrays == &spec(problem.op).outputs && array.role != Role::gradient) continue;
      for (const std::string& name : names_of(array.name)) names.insert(name);
    }
  }
  std::istringstream words(error);
  for (std::string word; words >> word;) {
    if (names.contains(word)) return true;
  }
  return false;
}

}  // namespace

void check_layout(Trial& trial) {
  for (const Layout layout : {Layout::time_major, Layout::strided, Layout::unaligned, Layout::wide_indices,
                              Layout::host_indices, Layout::far_indices, Layout::in_place}) {
    const Pattern circumstance{PatternId::only_with_layout, {id_of(layout)}};
    const Step step{id_of(layout), "with " + details_of(circumstance), circumstance};
    const auto call = trial.attempt(step, trial.problem, &trial.subject, {.layout = layout});
    if (!call) continue;
    const bool may_refuse =
        !trial.is_promised(Promise::any_layout) || layout == Layout::host_indices || layout == Layout::far_indices;
    if (call->outcome.kind == Outcome::Kind::error && may_refuse &&
        names_an_argument(trial.problem, call->outcome.message))
      continue;
    if (trial.require_answer(*call)) trial.require_unchanged(*call, trial.subject, trial.baseline().outputs());
  }
}

}  // namespace losscheck
