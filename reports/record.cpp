#include "reports/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cases/errors.h"

namespace losscheck {

const char* to_string(Verdict verdict) {
  constexpr std::array names{"unsupported", "pass", "not run", "inconclusive", "known failure", "DIVERGED"};
  return names[static_cast<std::size_t>(verdict)];
}

Index RunRecord::count(Verdict verdict) const { return std::ranges::count(trials, verdict, &TrialRecord::verdict); }

int RunRecord::exit_status() const {
  if (count(Verdict::diverged) > 0 || !errors.empty()) return 1;
  return complete && count(Verdict::pass) + count(Verdict::known) > 0 ? 0 : 125;
}

std::string shard_file_name(int shard, int shards) { return fmt::format("shard-{}-of-{}.json", shard, shards); }

RunRecord merge_shards(const std::vector<std::filesystem::path>& folders) {
  std::map<int, std::pair<std::string, RunRecord>> shards;
  for (const std::filesystem::path& folder : folders) {
    if (!std::filesystem::is_directory(folder)) refuse(folder.string(), ": no such folder");
    const std::size_t before = shards.size();
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string path = entry.path();
      if (!entry.path().filename().string().starts_with("shard-") || !path.ends_with(".json")) continue;
      RunRecord run = read_run(path);
      if (!run.complete) refuse(path, ": shard ", run.shard, " of ", run.shards, " did not finish");
      if (!shards.empty()) {
        const auto& [first_path, first] = shards.begin()->second;
        if (run.build != first.build)
          refuse(path, " is from build ", run.build, ", but ", first_path, " is from ", first.build);
        if (run.configuration != first.configuration || run.shards != first.shards) {
          refuse(path, " and ", first_path,
                 " are from runs with a different configuration (cases, seeds, candidates, checks or shards)");
        }
      }
      const int shard = run.shard;
      if (shards.contains(shard)) refuse("shard ", shard, " is doubled: ", shards.at(shard).first, " and ", path);
      shards[shard] = {path, std::move(run)};
    }
    if (shards.size() == before) refuse(folder.string(), ": a shard's results (shard-I-of-N.json) are missing");
  }

  RunRecord merged = shards.begin()->second.second;
  for (int shard = 1; shard <= merged.shards; ++shard) {
    if (!shards.contains(shard)) refuse("shard ", shard, " of ", merged.shards, " is missing");
    if (shard == 1) continue;
    const RunRecord& run = shards.at(shard).second;
    merged.emulated |= run.emulated;
    merged.trials.insert(merged.trials.end(), run.trials.begin(), run.trials.end());
    merged.notices.insert(merged.notices.end(), run.notices.begin(), run.notices.end());
    merged.errors.insert(merged.errors.end(), run.errors.begin(), run.errors.end());
  }
  merged.shards = 1;
  return merged;
}

}  // namespace losscheck
