// The files that a command writes: none replaces an input, and none outlives its run as a pass.
#include <array>
#include <fstream>

#include "cases/errors.h"
#include "harness/commands/commands.h"
#include "reports/shards.h"

namespace losscheck {
namespace {

namespace fs = std::filesystem;

struct ResultFormat {
  const char* flag;
  std::string Arguments::*path;
  std::string (*write)(const RunRecord&);
  const char* mark;  ///< Stands near the start of every such file.
};

constexpr ResultFormat json_format{"--json", &Arguments::json, to_json, "\"exit_status\":"};
constexpr std::array result_formats{
    json_format,
    ResultFormat{"--junit", &Arguments::junit, to_junit, "<testsuite name=\"losscheck\""},
    ResultFormat{"--markdown", &Arguments::markdown, to_markdown, "## losscheck"},
};

bool is_same_file(const fs::path& one, const fs::path& other) {
  if (one.empty() || other.empty()) return false;
  std::error_code error;
  if (fs::equivalent(one, other, error)) return true;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(one), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(other), error);
}

/// The files that an argument may stand for: itself, a candidate's file, or the shards in a folder.
std::vector<fs::path> files_meant_by(const std::string& argument) {
  std::vector<fs::path> files = shard_files(argument);
  files.emplace_back(argument);
  files.emplace_back(parse_candidate(argument).file);
  return files;
}

bool is_among(const fs::path& file, const std::vector<std::string>& arguments) {
  return std::ranges::any_of(arguments, [&](const std::string& argument) {
    return std::ranges::any_of(files_meant_by(argument),
                               [&](const fs::path& meant) { return is_same_file(file, meant); });
  });
}

std::string start_of(const fs::path& path) {
  constexpr std::size_t start_bytes = 128;
  std::string start(start_bytes, '\0');
  std::ifstream file(path);
  file.read(start.data(), start_bytes);
  start.resize(file.gcount());
  return start;
}

/// True for a dump, a library or source code, which no result in text can be meant to replace.
bool is_data_or_code(const fs::path& path) {
  constexpr std::array source_endings{".py", ".toml", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".sh"};
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  const std::string start = start_of(path);
  const bool is_binary = start.find('\0') != std::string::npos;
  return is_binary || (!start.empty() && std::ranges::count(source_endings, path.extension().string()) > 0);
}

void void_file(const fs::path& path, const ResultFormat& format, const std::vector<std::string>& other_arguments) {
  std::error_code error;
  if (!fs::is_regular_file(path, error) || is_among(path, other_arguments)) return;
  if (start_of(path).find(format.mark) != std::string::npos) replace_file(path, format.write({}));
}

}  // namespace

void write_results(const Arguments& arguments, const RunRecord& run) {
  for (const ResultFormat& format : result_formats) {
    const fs::path path = arguments.*format.path;
    if (path.empty()) continue;
    require_writable(path.parent_path());
    replace_file(path, format.write(run));
  }
}

// It reads the words itself, since it must work on a command line that the parser rejects.
void void_earlier_results(const std::vector<std::string>& command_line) {
  std::vector<std::string> words;
  for (const std::string& word : command_line) {
    const std::size_t equals = word.starts_with("--") ? word.find('=') : std::string::npos;
    words.push_back(word.substr(0, equals));
    if (equals != std::string::npos) words.push_back(word.substr(equals + 1));
  }
  std::multimap<std::string, std::string> values;
  std::vector<std::string> others;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool is_output = words[i] == "--out" || words[i] == "--shard" ||
                           std::ranges::count(result_formats, words[i], &ResultFormat::flag) > 0;
    if (is_output && i + 1 < words.size()) {
      values.emplace(words[i], words[i + 1]);
      ++i;
    } else {
      others.push_back(words[i]);
    }
  }

  for (const auto& [flag, value] : values) {
    const auto* format = std::ranges::find(result_formats, flag, &ResultFormat::flag);
    if (format != result_formats.end()) void_file(value, *format, others);
  }
  if (!values.contains("--shard")) return;
  const fs::path folder = values.contains("--out") ? fs::path(values.find("--out")->second) : RunOptions().out;
  const auto [shard, shards] = parse_shard(values.find("--shard")->second);
  void_file(folder / shard_file_name(shard, shards), json_format, others);
}

void require_distinct_files(const Arguments& arguments) {
  const Selection& selection = arguments.selection;
  std::vector<std::string> inputs{arguments.run.known, arguments.baseline};
  for (const auto* list : {&arguments.paths, &selection.inputs})
    inputs.insert(inputs.end(), list->begin(), list->end());
  inputs.insert(inputs.end(), selection.catalogues.begin(), selection.catalogues.end());
  for (const std::string& spec : selection.candidates) inputs.push_back(parse_candidate(spec).file);

  std::vector<std::string> outputs{arguments.json, arguments.junit, arguments.markdown, arguments.html,
                                   arguments.output};
  if (!arguments.shard.empty()) {
    const auto [shard, shards] = parse_shard(arguments.shard);
    outputs.push_back(arguments.run.out / shard_file_name(shard, shards));
  }
  std::vector<std::string> earlier_outputs;
  for (const std::string& output : outputs) {
    if (is_among(output, inputs)) refuse(output, " is also an input, and would be overwritten; name another file");
    if (is_among(output, earlier_outputs)) refuse(output, " is named for two outputs; name another file for one");
    earlier_outputs.push_back(output);
  }
  for (const std::string& output : {arguments.json, arguments.junit, arguments.markdown, arguments.html}) {
    if (is_data_or_code(output))
      refuse(output, " holds data or code, and would be overwritten with results; name another file for them");
  }
}

void require_report_folder(const fs::path& folder) {
  std::error_code error;
  fs::path existing = folder;
  while (!existing.empty() && !fs::exists(fs::symlink_status(existing, error))) existing = existing.parent_path();
  within("--out " + folder.string(), [&] { require_writable(existing.empty() ? "." : existing); });
}

}  // namespace losscheck
