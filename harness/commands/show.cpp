#include <fmt/format.h>

#include "cases/errors.h"
#include "harness/commands/commands.h"
#include "reports/text.h"

namespace losscheck {
namespace {

int show_folder(const std::filesystem::path& folder, const std::filesystem::path& index) {
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".h5") files.insert(entry.path());
  }
  std::vector<IndexEntry> entries;
  int status = 0;
  for (const std::filesystem::path& file : files) {
    try {
      const Document report = read_report(file);
      fmt::print("{}: {}\n", printable(file), printable(report.text("pattern")));
      const std::filesystem::path page =
          (index.stem().string() + "-pages") / file.lexically_relative(folder).replace_extension(".html");
      entries.push_back({page, report.attributes});
      if (index.empty()) continue;
      require_writable((index.parent_path() / page).parent_path());
      replace_file(index.parent_path() / page, within(file, [&] { return to_html(report, file.filename()); }));
    } catch (const InputError& error) {
      fmt::print(stderr, "verify: {}\n", printable(error.what()));
      status = 2;
    }
  }
  if (entries.empty()) refuse(folder.string(), ": it holds no reports");
  if (!index.empty()) replace_file(index, html_index(entries));
  return status;
}

}  // namespace

int show_command(const Arguments& arguments) {
  const std::filesystem::path path = arguments.paths[0];
  int status = 0;
  if (std::filesystem::is_directory(path)) {
    status = show_folder(path, arguments.html);
  } else {
    const Document report = read_report(path);
    fmt::print("{}", printable(within(path, [&] { return explain_fully(report); })));
    if (!arguments.html.empty())
      replace_file(arguments.html, within(path, [&] { return to_html(report, path.filename()); }));
  }
  if (!arguments.html.empty()) fmt::print("wrote {}\n", arguments.html);
  return status;
}

}  // namespace losscheck
