#pragma once

#include "reports/record.h"

namespace losscheck {

/// From "I/N" to the shard, counted from 1, and the number of shards.
[[nodiscard]] std::pair<int, int> parse_shard(const std::string& text);
/// The file in which a shard leaves its results.
[[nodiscard]] std::string shard_file_name(int shard, int shards);
/// Those files in `folder`.
[[nodiscard]] std::vector<std::filesystem::path> shard_files(const std::filesystem::path& folder);
/// Joins the shards found in `folders`. Refuses if one is missing, doubled, unfinished, or from another run.
[[nodiscard]] RunRecord merge_shards(const std::vector<std::filesystem::path>& folders);

}  // namespace losscheck
