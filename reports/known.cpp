#include "reports/known.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "cases/toml_file.h"

namespace losscheck {
namespace {

constexpr std::array<std::pair<const char*, std::string KnownFailure::*>, 7> text_fields{{
    {"reason", &KnownFailure::reason},
    {"candidate", &KnownFailure::candidate},
    {"case", &KnownFailure::case_name},
    {"dtype", &KnownFailure::dtype},
    {"check", &KnownFailure::check},
    {"kind", &KnownFailure::kind},
    {"pattern", &KnownFailure::pattern},
}};

bool matches(const std::string& wanted, const std::string& actual) {
  return wanted.empty() || wanted == actual || fnmatch(wanted.c_str(), actual.c_str(), 0) == 0;
}

bool concerns(const KnownFailure& entry, const Origin& origin) {
  return matches(entry.candidate, origin.candidate) && matches(entry.case_name, origin.case_name) &&
         matches(entry.dtype, origin.dtype);
}

bool covers(const KnownFailure& entry, const Divergence& divergence) {
  return entry.check == divergence.check && entry.kind == divergence.kind &&
         matches(entry.pattern, divergence.pattern) && divergence.max_abs_error <= entry.max_abs_error;
}

KnownFailure parse_entry(const toml::table& table) {
  KnownFailure entry;
  entry.max_abs_error = HUGE_VAL;
  for (const auto& [key, value] : table) {
    const std::string name(key);
    const auto* field = std::ranges::find(text_fields, name, [](const auto& known) { return known.first; });
    if (name == "max_abs_error") {
      entry.max_abs_error = value.value_or(-1.0);
      if (!(entry.max_abs_error >= 0)) refuse("max_abs_error must be a number, and not negative");
    } else if (field == text_fields.end()) {
      refuse_unknown("field", name,
                     {"reason", "candidate", "case", "dtype", "check", "kind", "pattern", "max_abs_error"});
    } else {
      if (!value.is_string()) refuse(name, " must be text in quotes");
      entry.*field->second = value.as_string()->get();
    }
  }
  if (entry.reason.find_first_not_of(" \t") == std::string::npos)
    refuse("reason is missing; say why this failure is accepted");
  if (entry.case_name.empty() || entry.check.empty() || entry.kind.empty())
    refuse("case, check and kind are all required");
  return entry;
}

}  // namespace

std::vector<KnownFailure> read_known_failures(const std::filesystem::path& toml_file) {
  return within(toml_file, [&] {
    std::vector<KnownFailure> known;
    for (const toml::table& table : toml_file_entries(toml_file, "known")) {
      known.push_back(within(fmt::format("line {}", table.source().begin.line), [&] { return parse_entry(table); }));
    }
    return known;
  });
}

std::string to_known_failures(const RunRecord& run, const std::string& reason) {
  std::map<std::array<std::string, 6>, KnownFailure> entries;
  for (const TrialRecord& trial : run.trials) {
    const Origin& origin = trial.origin;
    for (const Divergence& found : trial.divergences) {
      KnownFailure& entry =
          entries[{origin.candidate, origin.case_name, origin.dtype, found.check, found.kind, found.pattern}];
      // Room for other seeds and cards; a fault that grows tenfold is news.
      const double limit =
          found.kind == "different_bits"
              ? HUGE_VAL
              : std::stod(fmt::format("{:.0e}", std::clamp(10 * found.max_abs_error, 1e-300, HUGE_VAL)));
      entry = {found.known_reason.empty() ? reason : found.known_reason,
               origin.candidate,
               origin.case_name,
               origin.dtype,
               found.check,
               found.kind,
               found.pattern,
               std::max(entry.max_abs_error, limit)};
    }
  }
  std::ostringstream text;
  for (const auto& [key, entry] : entries) {
    text << "[[known]]\n";
    for (const auto& [name, field] : text_fields)
      text << name << " = " << toml::value<std::string>(entry.*field) << "\n";
    text << fmt::format("max_abs_error = {:.0e}\n\n", entry.max_abs_error);
  }
  return text.str();
}

void apply_known_failures(const std::vector<KnownFailure>& known, TrialRecord& trial) {
  bool all_known = !trial.divergences.empty();
  for (Divergence& divergence : trial.divergences) {
    const auto entry = std::ranges::find_if(
        known, [&](const KnownFailure& one) { return concerns(one, trial.origin) && covers(one, divergence); });
    if (entry != known.end()) divergence.known_reason = entry->reason;
    all_known &= entry != known.end();
  }
  if (all_known) trial.verdict = Verdict::known;
}

void flag_stale_entries(RunRecord& run) {
  for (const KnownFailure& entry : run.known) {
    bool checked = false;
    bool seen = false;
    for (const TrialRecord& trial : run.trials) {
      if (!concerns(entry, trial.origin)) continue;
      checked |= std::ranges::count(trial.checks, entry.check) > 0;
      seen |= std::ranges::any_of(trial.divergences,
                                  [&](const Divergence& divergence) { return covers(entry, divergence); });
    }
    if (!checked || seen) continue;
    run.errors.push_back(fmt::format("the known failure of {} {} under {} no longer happens; remove its entry ({})",
                                     entry.case_name, entry.dtype, entry.check, entry.reason));
  }
}

}  // namespace losscheck
