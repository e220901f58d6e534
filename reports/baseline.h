#pragma once

#include "reports/record.h"

/// A baseline is an earlier run's results. It pins coverage: whatever passed there must pass now.
namespace losscheck {

/// Refuses the results of a run that is unfinished, or in which nothing passed.
[[nodiscard]] std::vector<Pin> read_baseline(const std::filesystem::path& json_file);

/// Turns the pins that `run` does not hold into errors, and clears them all. It must be a whole run, not a shard.
/// Where both have one candidate, its name may differ.
void flag_lost_coverage(RunRecord& run);

}  // namespace losscheck
