#pragma once

#include "cases/files/problem_file.h"
#include "reports/finding.h"

/// A report is a problem file with a finding added. docs/files.md gives the format.
namespace losscheck {

constexpr int most_runs = 100000;

/// What it takes, beside the problem and the check, to see a finding again in a new process.
struct Replay {
  int runs = 1;
  /// The calls that must come first, in order: each a problem file, with its conditions as attributes.
  std::vector<Document> earlier_calls{};
  std::string remark{};  ///< For a person, if it takes more than one plain run.
};

struct ReportHeading {
  Origin origin;
  bool own_data = false;   ///< The problem is a user's, not one that was generated.
  std::string promises{};  ///< Those that were made for the candidate.
  Contract contract{};     ///< The whole of it.
  Contract asked{};        ///< The part that the command line gave, which a replay must give again.
  std::string reproduce{};
  Replay replay{};
  Environment environment{};
};

/// Past `most_bytes` of arrays it keeps only the worst sequence, or no arrays at all, and says so.
[[nodiscard]] Document to_report(const Finding& finding, const ReportHeading& heading, Index most_bytes);
/// Writes a new file in `folder`, named after the finding, and returns its path.
std::filesystem::path write_report(const Document& report, const std::filesystem::path& folder);

[[nodiscard]] inline bool is_report(const Document& document) {
  return document.attributes.contains("check") && document.attributes.contains("candidate");
}
/// Refuses a file that is no report, or is from a later format version.
[[nodiscard]] Document read_report(const std::filesystem::path& path);
/// The part of a report that holds the problem as it was first given to the check.
[[nodiscard]] const Document& original_problem(const Document& report);

[[nodiscard]] Replay replay_of(const Document& report);
/// The `asked` of its heading.
[[nodiscard]] Contract asked_contract(const Document& report);
/// True for any file but a report on a generated problem.
[[nodiscard]] bool holds_own_data(const Document& document);
/// The problem and the outputs of a dump or a report.
[[nodiscard]] Dump stored_answer(const Document& document, Attributes settings);

/// The outputs with an element over budget, the loss first.
[[nodiscard]] std::vector<std::string> wrong_outputs(const Document& report);
/// What went wrong and where, in a few lines.
[[nodiscard]] std::string explain(const Document& report);
/// The same with the problem, the origin and the environment.
[[nodiscard]] std::string explain_fully(const Document& report);
/// The entries in which two reports' environments differ, one to a line.
[[nodiscard]] std::string environment_differences(const Document& one, const Document& other);

/// One page that needs no network.
[[nodiscard]] std::string to_html(const Document& report, const std::string& title);
struct IndexEntry {
  std::string page;
  Attributes attributes;
};
[[nodiscard]] std::string html_index(const std::vector<IndexEntry>& entries);

/// The problem as Python code, or nothing if it is too large to read.
[[nodiscard]] std::string python_snippet(const Document& report);

}  // namespace losscheck
