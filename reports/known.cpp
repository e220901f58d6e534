#include "reports/known.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "reports/cause_wording.h"
#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

bool matches(const std::string& wanted, const std::string& actual) {
  return wanted.empty() || wanted == actual || fnmatch(wanted.c_str(), actual.c_str(), 0) == 0;
}

/// "torch:./a.py:f" and "torch:a.py:f" are one candidate.
std::string plain_spec(std::string spec) {
  for (const std::string prefix : {"", "torch:", "jax:"}) {
    while (spec.starts_with(prefix + "./")) spec.erase(prefix.size(), 2);
  }
  return spec;
}

bool concerns(const KnownFailure& entry, const KnownScope& scope, const Origin& origin) {
  return matches(scope.case_name, origin.case_name) && matches(scope.dtype, origin.dtype) &&
         matches(plain_spec(entry.candidate), plain_spec(origin.candidate));
}

/// True for a pattern that says no more than the symptoms do.
bool only_describes(const Pattern& pattern) {
  return sort_of(pattern.id) == PatternSort::symptom || sort_of(pattern.id) == PatternSort::outputs;
}

/// For a pattern that names the wrong outputs: whether they are those.
bool has_wrong_outputs(PatternId outputs, const Symptoms& symptoms) {
  const auto has_wrong = [&](const std::string& start) {
    return std::ranges::any_of(symptoms.wrong,
                               [&](const WrongElements& wrong) { return wrong.output.starts_with(start); });
  };
  const bool loss = has_wrong(names::loss);
  const bool gradient = has_wrong(names::grad);
  if (outputs == PatternId::wrong_loss_and_gradient) return loss && gradient;
  if (outputs == PatternId::right_loss_wrong_gradient) return gradient && !loss;
  return outputs == PatternId::wrong_loss_right_gradient && loss && !gradient;
}

/// An entry may name a trigger of its fault, or the outputs that are wrong, in place of its pattern.
bool has_pattern(const KnownFailure& entry, const Pattern& wanted, const Divergence& found) {
  if (wanted == found.pattern) return true;
  if (entry.symptoms && only_describes(wanted)) return only_describes(found.pattern);
  const auto is_meant = [&](const Pattern& trigger) {
    if (wanted.id == PatternId::only_large_problems) return is_about_size(trigger.id);
    if (wanted.id == PatternId::only_repeated_label && trigger.id == PatternId::only_label_twice_in_a_row) return true;
    return wanted == trigger || wanted == Pattern{trigger.id};
  };
  return std::ranges::any_of(found.triggers, is_meant) ||
         (found.symptoms && has_wrong_outputs(wanted.id, *found.symptoms));
}

/// Whether the divergence is the entry's fault, on whatever problem.
bool is_same_fault(const KnownFailure& entry, const Divergence& divergence) {
  if (entry.kind != divergence.kind) return false;
  const auto is_shown = [&](const Pattern& wanted) { return has_pattern(entry, wanted, divergence); };
  if (!entry.patterns.empty() && std::ranges::none_of(entry.patterns, is_shown)) return false;
  if (!entry.calls.empty() && !entry.calls.contains(divergence.call)) return false;
  return !entry.symptoms || (divergence.symptoms && entry.symptoms->include(*divergence.symptoms));
}

bool covers(const KnownFailure& entry, const KnownScope& scope, const Divergence& divergence) {
  // An entry that names no calls is about the plain call, and one on other lengths is as plain.
  const bool is_plain_call_again =
      entry.calls.empty() && scope.check == "accuracy" && divergence.call == "other_lengths";
  if ((scope.check != divergence.check && !is_plain_call_again) || !is_same_fault(entry, divergence)) return false;
  const double error = entry.symptoms ? divergence.symptoms->finite_error() : divergence.max_abs_error;
  return error <= scope.max_abs_error;
}

/// Whether the failure would have shown in this trial, if it were still there.
bool is_tested_by(const KnownFailure& entry, const KnownScope& scope, const TrialRecord& trial) {
  const auto was_made = [&](const std::string& call) { return trial.calls.contains(call); };
  return scope.seed.value_or(trial.origin.seed) == trial.origin.seed &&
         std::ranges::count(trial.checks, scope.check) > 0 &&
         (entry.calls.empty() || std::ranges::any_of(entry.calls, was_made));
}

/// Tested, and now there is neither that failure nor a new one in its place.
bool is_stale(const KnownFailure& entry, const KnownScope& scope, const RunRecord& run) {
  bool tested = false;
  for (const TrialRecord& trial : run.trials) {
    if (!concerns(entry, scope, trial.origin)) continue;
    tested |= is_tested_by(entry, scope, trial);
    for (const Divergence* found : trial.findings()) {
      if (covers(entry, scope, *found) || !found->is_known()) return false;
    }
  }
  return tested;
}

/// Whether `run` says all that there is to say on these problems. It never does on those of a shell pattern.
bool is_settled(const KnownFailure& entry, const KnownScope& scope, const RunRecord& run) {
  return std::ranges::any_of(run.trials, [&](const TrialRecord& trial) {
    const Origin& origin = trial.origin;
    return scope.case_name == origin.case_name && scope.dtype == origin.dtype &&
           plain_spec(entry.candidate) == plain_spec(origin.candidate) && is_tested_by(entry, scope, trial);
  });
}

/// The power of ten that leaves an error room for other seeds and cards: 3 to 30 times its size.
double limit_for(double error) {
  constexpr double least_room = 3;
  if (error == 0 || std::isinf(error)) return error;
  // Through text, so that the limit is the same number once it has been written and read.
  return std::strtod(fmt::format("1e{:.0f}", std::ceil(std::log10(error) + std::log10(least_room))).c_str(), nullptr);
}

std::string ids_in(const Cause& cause) {
  std::string ids;
  for (const Pattern& trigger : cause.triggers) ids += id_of(trigger) + " ";
  return ids + id_of(cause.pattern);
}

/// An entry for one finding alone.
KnownFailure entry_for(const Origin& origin, const Divergence& found, const std::string& reason,
                       const std::string& cause) {
  KnownFailure entry{
      .reason = reason, .candidate = origin.candidate, .kind = found.kind, .cause = cause, .patterns = {found.pattern}};
  KnownScope scope{.case_name = origin.case_name, .dtype = origin.dtype, .check = found.check, .seed = origin.seed};
  if (found.symptoms) {
    entry.calls = {found.call};
    entry.symptoms = found.symptoms;
    for (WrongElements& wrong : entry.symptoms->wrong) wrong.finite_error = limit_for(wrong.finite_error);
    scope.max_abs_error = entry.symptoms->finite_error();
  } else if (found.kind != FindingKind::different_bits) {
    scope.max_abs_error = limit_for(found.max_abs_error);
  }
  entry.scopes = {scope};
  return entry;
}

bool is_same_cause(const KnownFailure& one, const KnownFailure& other) {
  const auto cause = [](const KnownFailure& entry) {
    const auto exception = entry.symptoms ? std::optional(entry.symptoms->exception) : std::nullopt;
    const std::vector<Pattern> patterns = entry.cause.empty() ? entry.patterns : std::vector<Pattern>();
    return std::tuple(entry.reason, entry.candidate, entry.kind, entry.cause, patterns, entry.calls.empty(), exception);
  };
  return cause(one) == cause(other);
}

void add_scope(std::vector<KnownScope>& scopes, const KnownScope& scope) {
  const auto same = std::ranges::find_if(scopes, [&](const KnownScope& other) {
    return std::tie(other.case_name, other.dtype, other.check) == std::tie(scope.case_name, scope.dtype, scope.check);
  });
  if (same == scopes.end()) {
    scopes.push_back(scope);
    return;
  }
  same->max_abs_error = std::max(same->max_abs_error, scope.max_abs_error);
}

void add_entry(std::vector<KnownFailure>& entries, const KnownFailure& entry) {
  const auto same =
      std::ranges::find_if(entries, [&](const KnownFailure& other) { return is_same_cause(other, entry); });
  if (same == entries.end()) {
    entries.push_back(entry);
    return;
  }
  for (const Pattern& pattern : entry.patterns) {
    if (std::ranges::count(same->patterns, pattern) == 0) same->patterns.push_back(pattern);
  }
  same->calls.insert(entry.calls.begin(), entry.calls.end());
  if (same->symptoms && entry.symptoms) same->symptoms->add(*entry.symptoms);
  for (const KnownScope& scope : entry.scopes) add_scope(same->scopes, scope);
}

}  // namespace

std::string known_reason(const std::vector<KnownFailure>& known, const Origin& origin, const Divergence& divergence) {
  for (const KnownFailure& entry : known) {
    for (const KnownScope& scope : entry.scopes) {
      if (concerns(entry, scope, origin) && covers(entry, scope, divergence)) return entry.reason;
    }
  }
  return "";
}

bool expects_failure(const std::vector<KnownFailure>& known, const Origin& origin, const std::string& check) {
  return std::ranges::any_of(known, [&](const KnownFailure& entry) {
    return std::ranges::any_of(
        entry.scopes, [&](const KnownScope& scope) { return scope.check == check && concerns(entry, scope, origin); });
  });
}

void flag_stale_entries(RunRecord& run) {
  for (const KnownFailure& entry : run.known) {
    std::vector<std::string> gone;
    for (const KnownScope& scope : entry.scopes) {
      const std::string dtype = scope.dtype.empty() ? "" : " " + scope.dtype;
      if (is_stale(entry, scope, run))
        gone.push_back(fmt::format("{}{} under {}", scope.case_name, dtype, scope.check));
    }
    if (gone.empty()) continue;
    run.errors.push_back(fmt::format("the known failure ({}) no longer happens on {}; remove that from its entry",
                                     entry.reason, listed(gone)));
  }
}

std::vector<KnownFailure> renew_known_failures(const std::vector<KnownFailure>& earlier, const RunRecord& run,
                                               const std::string& reason) {
  std::vector<KnownFailure> kept;
  for (KnownFailure entry : earlier) {
    std::erase_if(entry.scopes, [&](const KnownScope& scope) { return is_settled(entry, scope, run); });
    if (!entry.scopes.empty()) kept.push_back(std::move(entry));
  }
  std::map<const Divergence*, std::string> causes;
  for (const DivergenceGroup& group : group_divergences(run)) {
    for (const auto& member : group.members) causes[member.second] = ids_in(group.cause);
  }
  std::vector<KnownFailure> entries = kept;
  for (const TrialRecord& trial : run.trials) {
    for (const Divergence* found : trial.findings()) {
      if (!known_reason(kept, trial.origin, *found).empty()) continue;
      const std::string earlier_reason = known_reason(earlier, trial.origin, *found);
      const std::string& own_reason = earlier_reason.empty() ? reason : earlier_reason;
      // A finding that stands behind another goes with that one's cause.
      const std::string& cause = causes.at(causes.contains(found) ? found : &trial.divergences.at(0));
      add_entry(entries, entry_for(trial.origin, *found, own_reason, cause));
    }
  }
  return entries;
}

}  // namespace losscheck
