#pragma once

#include "harness/running/registry.h"
#include "harness/running/runner.h"

/// What `verify` can do. Each command returns its exit status, and may throw InputError or CannotTest.
namespace losscheck {

/// Every flag of every command. `main.cpp` says which belong to which.
struct Arguments {
  Selection selection;
  RunOptions run;
  std::vector<std::string> paths;  ///< The positional arguments.
  std::string output;
  std::string json;
  std::string junit;
  std::string markdown;
  std::string html;
  std::string baseline;
  std::string reason;
  std::string shard;
  std::vector<std::string> shapes;
  double seconds = 0;
  std::optional<int> count;
  int threads = 0;
  bool verbose = false;
};

int run_command(const Arguments& arguments);
int fuzz_command(const Arguments& arguments);
int merge_command(const Arguments& arguments);
int known_command(const Arguments& arguments);
int list_command(const Arguments& arguments);
int env_command(const Arguments& arguments);
int eval_command(const Arguments& arguments);
int check_command(const Arguments& arguments);
int show_command(const Arguments& arguments);
int shrink_command(const Arguments& arguments);
int survey_command(const Arguments& arguments);
int bench_command(const Arguments& arguments);
int fingerprints_command(const Arguments& arguments);

/// Writes whichever of the JSON, JUnit and Markdown files were asked for.
void write_results(const Arguments& arguments, const RunRecord& run);
/// Refuses a folder for reports that cannot be written, without leaving an empty one behind.
void require_report_folder(const std::filesystem::path& folder);
/// Refuses an output that is also an input, or another output.
void require_distinct_files(const Arguments& arguments);
/// Marks as unfinished the result files that `command_line` names and that an earlier run wrote, unless they are
/// inputs.
void void_earlier_results(const std::vector<std::string>& command_line);

inline void print_emulator_notice() { std::puts("Running the kernels on the CPU emulator: no GPU is tested."); }

}  // namespace losscheck
