#include <fmt/format.h>

#include "cases/errors.h"
#include "harness/commands/commands.h"

namespace losscheck {

void write_results(const Arguments& arguments, const RunRecord& run) {
  for (const auto& [path, format] : {std::pair(arguments.json, &to_json), std::pair(arguments.junit, &to_junit),
                                     std::pair(arguments.markdown, &to_markdown)}) {
    if (path.empty()) continue;
    require_writable(std::filesystem::path(path).parent_path());
    replace_file(path, format(run));
  }
}

void require_report_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::path existing = folder;
  while (!existing.empty() && !std::filesystem::exists(std::filesystem::symlink_status(existing, error)))
    existing = existing.parent_path();
  within("--out " + folder.string(), [&] { require_writable(existing.empty() ? "." : existing); });
}

void require_distinct(const std::string& output, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    std::error_code error;
    if (std::filesystem::equivalent(output, input, error))
      refuse(output, " is also an input, and would be overwritten; name another file");
  }
}

RunOptions placed(const Arguments& arguments) {
  RunOptions options = arguments.run;
  options.placement.device = resolve_device(options.placement.device);
  return options;
}

void print_emulator_notice() { fmt::print("Running the kernels on the CPU emulator: no GPU is tested.\n"); }

}  // namespace losscheck
