#pragma once

#include "reports/record.h"

namespace losscheck {

[[nodiscard]] std::vector<KnownFailure> read_known_failures(const std::filesystem::path& toml_file);
/// A file that accepts exactly the divergences of `run`.
[[nodiscard]] std::string to_known_failures(const RunRecord& run, const std::string& reason);

/// Marks the divergences that an entry covers. The trial is a known failure if that is all of them.
void apply_known_failures(const std::vector<KnownFailure>& known, TrialRecord& trial);
/// Adds an error for each entry whose problems were checked and no longer fail that way.
void flag_stale_entries(RunRecord& run);

}  // namespace losscheck
