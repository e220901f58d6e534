#pragma once

#include "reports/record.h"

/// Known failures: divergences that a team has accepted for now. docs/gate.md gives the file's format.
namespace losscheck {

/// Reads any format version.
[[nodiscard]] std::vector<KnownFailure> read_known_failures(const std::filesystem::path& toml_file);
[[nodiscard]] std::string to_toml(const std::vector<KnownFailure>& known);

/// The reason of the first entry that covers `divergence`; empty if none does.
[[nodiscard]] std::string known_reason(const std::vector<KnownFailure>& known, const Origin& origin,
                                       const Divergence& divergence);
/// True if an entry is about that check of that problem and candidate.
[[nodiscard]] bool expects_failure(const std::vector<KnownFailure>& known, const Origin& origin,
                                   const std::string& check);
/// Adds an error for each entry that has problems which `run` tested, and which no longer fail that way.
void flag_stale_entries(RunRecord& run);

/// Entries that accept exactly the findings of `run`, one for each cause, with whatever of `earlier` it did not test.
/// A finding that `earlier` covers keeps its reason, and any other gets `reason`.
[[nodiscard]] std::vector<KnownFailure> renew_known_failures(const std::vector<KnownFailure>& earlier,
                                                             const RunRecord& run, const std::string& reason);

}  // namespace losscheck
