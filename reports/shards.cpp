#include "reports/shards.h"

#include <fmt/format.h>

#include "cases/errors.h"

namespace losscheck {
namespace {

struct Shard {
  std::string path;
  RunRecord run;
};

void require_same_run(const Shard& one, const Shard& other) {
  if (one.run.build != other.run.build)
    refuse(one.path, " is from build ", one.run.build, ", but ", other.path, " is from ", other.run.build);
  if (one.run.configuration != other.run.configuration || one.run.shards != other.run.shards) {
    refuse(
        one.path, " and ", other.path,
        " are from runs with a different configuration (cases, seeds, candidates, checks, budget, promises or shards)");
  }
  for (const auto& [candidate, version] : one.run.versions) {
    const auto found = other.run.versions.find(candidate);
    if (found != other.run.versions.end() && found->second == version) continue;
    refuse(one.path, " and ", other.path, " are from different versions of ", candidate, "; run all shards on one");
  }
}

std::map<int, Shard> read_shards(const std::vector<std::filesystem::path>& folders) {
  std::map<int, Shard> shards;
  for (const std::filesystem::path& folder : folders) {
    if (!std::filesystem::is_directory(folder)) refuse(folder.string(), ": no such folder");
    const std::vector<std::filesystem::path> files = shard_files(folder);
    if (files.empty()) refuse(folder.string(), ": a shard's results (shard-I-of-N.json) are missing");
    for (const std::filesystem::path& file : files) {
      Shard shard{file, read_run(file)};
      const int number = shard.run.shard;
      if (!shard.run.complete) refuse(shard.path, ": shard ", number, " of ", shard.run.shards, " did not finish");
      if (!shards.empty()) require_same_run(shard, shards.begin()->second);
      if (shards.contains(number))
        refuse("shard ", number, " is doubled: ", shards.at(number).path, " and ", shard.path);
      shards[number] = std::move(shard);
    }
  }
  return shards;
}

/// Every shard says the same about its candidates, and that is said once.
void add_new_lines(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  for (const std::string& line : more) {
    if (std::ranges::count(lines, line) == 0) lines.push_back(line);
  }
}

}  // namespace

std::pair<int, int> parse_shard(const std::string& text) {
  constexpr Index most_shards = 100000;
  const std::size_t slash = text.find('/');
  const Scalar before = parse_scalar(text.substr(0, slash));
  const Scalar after = parse_scalar(slash == std::string::npos ? "" : text.substr(slash + 1));
  const auto* shard = std::get_if<Index>(&before);
  const auto* shards = std::get_if<Index>(&after);
  if (shard == nullptr || shards == nullptr || *shard < 1 || *shard > *shards || *shards > most_shards)
    refuse("--shard is '", text, "'; expected I/N, with I from 1 to N, and N at most ", most_shards);
  return {*shard, *shards};
}

std::string shard_file_name(int shard, int shards) { return fmt::format("shard-{}-of-{}.json", shard, shards); }

std::vector<std::filesystem::path> shard_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder, no_folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("shard-") && name.ends_with(".json")) files.push_back(entry.path());
  }
  return files;
}

RunRecord merge_shards(const std::vector<std::filesystem::path>& folders) {
  const std::map<int, Shard> shards = read_shards(folders);
  RunRecord merged = shards.begin()->second.run;
  for (int number = 1; number <= merged.shards; ++number) {
    if (!shards.contains(number)) refuse("shard ", number, " of ", merged.shards, " is missing");
    if (number == 1) continue;
    const RunRecord& run = shards.at(number).run;
    merged.emulated |= run.emulated;
    merged.trials.insert(merged.trials.end(), run.trials.begin(), run.trials.end());
    add_new_lines(merged.notices, run.notices);
    add_new_lines(merged.hints, run.hints);
    add_new_lines(merged.errors, run.errors);
  }
  merged.shards = 1;
  return merged;
}

}  // namespace losscheck
