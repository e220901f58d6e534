#include <algorithm>

#include "cases/files/names.h"
#include "harness/checks/checks.h"

namespace losscheck {
namespace {

/// The starts of the words with which a refusal of this layout speaks of it.
std::vector<std::string> topic_of(Layout layout) {
  switch (layout) {
    case Layout::wide_indices: return {"int32", "int64", "dtype", "scalar", "itemsize"};
    case Layout::host_indices:
    case Layout::far_indices: return {"device", "cuda", "cpu", "host", "gpu"};
    case Layout::unaligned: return {"aligned", "unaligned", "misaligned", "alignment", "ptr", "offset"};
    case Layout::in_place: return {"overlap", "alias", "inplace"};
    default: return {"contig", "noncontig", "stride", "layout", "dense", "packed", "major", "ordered"};
  }
}

bool speaks_of(Layout layout, const std::string& text) {
  const std::vector<std::string> topic = topic_of(layout);
  return std::ranges::any_of(words_of(text), [&](const std::string& word) {
    return std::ranges::any_of(topic, [&](const std::string& start) { return word.starts_with(start); });
  });
}

/// True if the text has one of the op's arrays as a whole word.
bool names_an_argument(const Problem& problem, std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, ' ');
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const ArraySpec* array = spec(problem.op).find(standard_name(word).value_or(""));
    if (word == "lengths" || (array != nullptr && array->role != Role::loss)) return true;
  }
  return false;
}

/// An exception may be an accident, so it or the test that raised it must speak of what is unusual about the call.
/// Native code returns an error only on purpose, and need only name the array.
bool is_deliberate_refusal(const Call& call) {
  const Outcome& outcome = call.outcome;
  if (outcome.kind != Outcome::Kind::error) return false;
  const std::string error = outcome.message.substr(0, outcome.message.find("\nTraceback"));
  if (speaks_of(call.conditions.layout, error + " " + outcome.grounds)) return true;
  return outcome.exception.empty() && names_an_argument(call.problem, error);
}

}  // namespace

void check_layout(Trial& trial) {
  for (const Layout layout : all_values<Layout>()) {
    if (layout == Layout::dense || (trial.assumes(Assumption::contiguous) && !is_contiguous(layout))) continue;
    // A Python function makes its own outputs.
    const bool is_one_sided = layout == Layout::strided_inputs || layout == Layout::strided_outputs;
    if (is_one_sided && trial.candidate.traits().makes_outputs) continue;
    const Pattern circumstance{PatternId::only_with_layout, {id_of(layout)}};
    const Step step{id_of(layout), "with " + details_of(circumstance), circumstance};
    const auto call = trial.attempt(step, trial.problem, &trial.subject, {.layout = layout});
    if (!call) continue;
    const bool is_promised = trial.is_promised(Promise::any_layout) && is_about_strides_or_widths(layout);
    // No caller can keep autograd from expanding a gradient.
    const bool may_refuse = !is_promised && layout != Layout::expanded_weights;
    if (may_refuse && is_deliberate_refusal(*call)) continue;
    if (trial.require_answer(*call)) trial.require_unchanged(*call, trial.subject, trial.baseline().outputs());
  }
}

}  // namespace losscheck
