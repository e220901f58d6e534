#include "harness/diagnosis/investigate.h"

#include <algorithm>
#include <cmath>

#include "harness/diagnosis/contrast.h"
#include "harness/diagnosis/diagnosis.h"
#include "harness/diagnosis/edits.h"
#include "reports/causes.h"

namespace losscheck {
namespace {

/// The usual mistakes take some fifty answers of the reference, which a user's own problem is worth.
constexpr double largest_sample_of_own_data = 3e7;

bool is_right(Trial& trial, Subject& subject, const Arrays& outputs, const Arrays& repeated = {}) {
  return shape_fault(subject.problem, outputs).empty() &&
         !diverges(compare(subject, trial.judged_outputs(subject, outputs, repeated), trial.settings.tolerance));
}

/// What the outputs alone say.
Diagnosis diagnose_stored(Trial& trial, const Call& call) {
  const Arrays outputs = trial.judged_outputs(*call.subject, call.outputs());
  const Evidence evidence{.subject = *call.subject,
                          .tolerance = trial.settings.tolerance,
                          .outputs = outputs,
                          .reduced_loss = call.outcome.reduced_loss,
                          .largest_cost = largest_sample_of_own_data};
  Diagnosis diagnosis = diagnose(evidence);
  add_contrast(evidence, diagnosis);
  return diagnosis;
}

/// Looks into a wrong answer by calling the candidate again.
class Inquiry {
 public:
  Inquiry(Trial& trial, const Flagged& found)
      : trial_(trial), found_(found), call_(found.call), subject_(*call_.subject) {}

  Diagnosis run() {
    Conditions conditions = call_.conditions;
    conditions.stages = true;
    const Arrays again = repeat(conditions);
    const bool recurs = !is_right(trial_, subject_, again, found_.repeated);
    const Arrays outputs = trial_.judged_outputs(subject_, call_.outputs(), found_.repeated);
    const bool is_steady = recurs && is_much_the_same(again);
    const std::optional<Pattern> pattern = pattern_of_calls(recurs, is_steady);
    Diagnosis diagnosis = diagnose({.subject = subject_,
                                    .tolerance = trial_.settings.tolerance,
                                    .outputs = outputs,
                                    .stages = is_steady ? again : Arrays(),
                                    .largest_cost = largest_cost(pattern.has_value()),
                                    .errors_are_noise = [&] { return errors_are_noise(); }});
    if (!pattern) return diagnosis;
    // What the values suggest is then a coincidence.
    diagnosis.pattern = *pattern;
    diagnosis.evidence =
        pattern->id == PatternId::never_written ? "the wrong elements keep what their memory held before the call" : "";
    diagnosis.location = diagnosis.location.substr(0, diagnosis.location.find(';'));
    return diagnosis;
  }

 private:
  [[nodiscard]] double largest_cost(bool is_settled) const {
    if (is_settled) return 0;
    return trial_.settings.own_data ? largest_sample_of_own_data : largest_cost_for_mistakes;
  }

  /// On the emulator, each repeat has its own order of threads.
  Arrays repeat(Conditions conditions) {
    constexpr std::uint64_t apart = std::uint64_t{1} << 32U;
    conditions.schedule += ++repeats_ * apart;
    return trial_.ask(call_.problem, conditions).outputs;
  }

  [[nodiscard]] bool is_much_the_same(const Arrays& again) const {
    constexpr double most_change = 0.1;
    if (!shape_fault(call_.problem, again).empty()) return false;
    const Spread spread = bit_spread(call_.outputs(), again);
    if (spread.count == 0 || !found_.finding.errors.contains(spread.output)) return true;
    const OutputErrors& errors = found_.finding.errors.at(spread.output);
    return errors.count_over == 0 || std::abs(spread.one - spread.other) <= most_change * errors.max_abs;
  }

  /// Whether the call is right, so many times over, without what is special about it.
  bool is_right_when_plain(int times) {
    for (int i = 0; i < times; ++i) {
      if (!is_right(trial_, subject_, repeat({}), found_.repeated)) return false;
    }
    return true;
  }

  /// True if the worst element of some output is 0, as new memory often is.
  [[nodiscard]] bool has_wrong_zeros() const {
    return std::ranges::any_of(found_.finding.errors,
                               [](const auto& entry) { return entry.second.count_over > 0 && entry.second.got == 0; });
  }

  /// Whether each wrong element of the first wrong output keeps the poison that it is given.
  bool keeps_poison() {
    Conditions conditions = call_.conditions;
    conditions.poison = faint_poison;
    const Arrays poisoned = repeat(conditions);
    if (!shape_fault(call_.problem, poisoned).empty()) return false;
    for (const ArraySpec& array : spec(call_.problem.op).outputs) {
      const auto errors = found_.finding.errors.find(array.name);
      if (errors == found_.finding.errors.end() || errors->second.count_over == 0) continue;
      if (!poisoned.contains(array.name)) return false;
      const Tensor& tensor = poisoned.at(array.name);
      const Index bytes = facts(tensor.dtype()).bytes;
      for (Index b = 0; b < tensor.shape()[0]; ++b) {
        const std::vector<double> excess =
            errors_over_budget(subject_, array.name, call_.outputs().at(array.name), b, trial_.settings.tolerance);
        for (Index i = 0; i < std::ssize(excess); ++i) {
          const std::byte* element = tensor.data() + (b * std::ssize(excess) + i) * bytes;
          if (excess[i] > 1 && std::count(element, element + bytes, std::byte{faint_poison}) < bytes) return false;
        }
      }
      return true;
    }
    return false;
  }

  /// What the calls show, whatever the values.
  std::optional<Pattern> pattern_of_calls(bool recurs, bool is_steady) {
    constexpr int plain_repeats = 2;
    constexpr int plain_repeats_for_threads = 8;
    const Conditions& conditions = call_.conditions;
    const bool is_special = conditions.side_stream || conditions.graph || conditions.layout != Layout::dense;
    if (conditions.poison != 0) {
      if (keeps_poison()) return Pattern{PatternId::never_written};
      return recurs && is_right_when_plain(1) ? call_.step.circumstance : Pattern{PatternId::intermittent};
    }
    if (!is_special && (!is_steady || has_wrong_zeros()) && keeps_poison()) return Pattern{PatternId::never_written};
    // One call alone cannot repeat what went wrong beside other threads.
    if (!recurs && !conditions.side_stream) return Pattern{PatternId::intermittent};
    if (!is_special) return is_steady ? std::nullopt : std::optional(Pattern{PatternId::unsteady});
    if (is_right_when_plain(conditions.side_stream ? plain_repeats_for_threads : plain_repeats))
      return call_.step.circumstance;
    const bool was_right_when_plain = !diverges(trial_.errors_of(trial_.baseline())) && &subject_ == &trial_.subject;
    return was_right_when_plain ? std::optional(Pattern{PatternId::intermittent}) : std::nullopt;
  }

  /// The errors of the outputs that are wrong, end to end.
  [[nodiscard]] std::vector<double> signed_errors(const Arrays& outputs, const Arrays& expected) const {
    std::vector<double> errors;
    for (const auto& [name, error] : found_.finding.errors) {
      if (error.count_over == 0 || !outputs.contains(name)) continue;
      const std::vector<double> got = outputs.at(name).values();
      const std::vector<double> right = expected.at(name).values();
      for (std::size_t i = 0; i < got.size(); ++i)
        errors.push_back(std::isfinite(got[i] - right[i]) ? (got[i] - right[i]) / error.max_abs : 0);
    }
    return errors;
  }

  /// The nudge is larger than half precision's step, and too small to move a smooth error much.
  bool errors_are_noise() {
    constexpr double nudge = 0.02;
    constexpr double least_change = 0.5;
    constexpr double most_change = 10;
    const Problem nudged = with_noise(call_.problem, 1, nudge);
    const Arrays outputs = trial_.ask(nudged, call_.conditions).outputs;
    if (!shape_fault(nudged, outputs).empty()) return false;
    const std::vector<double> before = signed_errors(call_.outputs(), subject_.expected());
    const std::vector<double> after =
        signed_errors(outputs, reference::evaluate(nudged, {.occupancies = true}).outputs);
    if (before.size() != after.size()) return false;
    double size = 0;
    double change = 0;
    for (std::size_t i = 0; i < before.size(); ++i) {
      size = std::hypot(size, before[i]);
      change = std::hypot(change, after[i] - before[i]);
    }
    return change > least_change * size && change < most_change * size;
  }

  Trial& trial_;
  const Flagged& found_;
  const Call& call_;
  Subject& subject_;
  std::uint64_t repeats_ = 0;
};

}  // namespace

void investigate(Trial& trial, Flagged& found) {
  Finding& finding = found.finding;
  if (!diverges(finding.errors) || finding.kind == FindingKind::different_bits) return;
  Diagnosis diagnosis =
      trial.candidate.traits().stored ? diagnose_stored(trial, found.call) : Inquiry(trial, found).run();
  const bool is_about_values = finding.kind == FindingKind::wrong_value || finding.kind == FindingKind::nonzero_row_sum;
  if (!is_about_values || diagnosis.pattern.id == PatternId::undiagnosed) {
    diagnosis.pattern = finding.diagnosis.pattern;
    diagnosis.evidence = "";
  }
  finding.diagnosis = std::move(diagnosis);
}

}  // namespace losscheck
