#include "reports/library_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "reports/html.h"
#include "reports/text.h"

namespace losscheck {
namespace {

/// Rows of text, of which the first is the heading.
using Grid = std::vector<std::vector<std::string>>;

constexpr const char* legend = "A dash means that the library does not take such problems, or that the op has none.";

Grid overview_of(const LibraryTable& table) {
  constexpr std::array words{"-", "right", "imprecise", "not run", "WRONG"};
  Grid grid{{"library", "op"}};
  grid[0].insert(grid[0].end(), table.situations.begin(), table.situations.end());
  for (const LibraryTable::Row& row : table.rows) {
    grid.push_back({row.library + " " + row.version, row.op});
    for (const LibraryTable::Cell& cell : row.cells)
      grid.back().emplace_back(words[static_cast<std::size_t>(cell.grade)]);
  }
  return grid;
}

Grid faults_of(const LibraryTable& table) {
  Grid grid{{"where", "finding", "workaround", "to see it"}};
  for (const LibraryTable::Row& row : table.rows) {
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      const LibraryTable::Cell& cell = row.cells[i];
      if (cell.grade <= Grade::right) continue;
      grid.push_back({fmt::format("{}, {}, {}", row.library, row.op, table.situations[i]), cell.finding,
                      cell.workaround, cell.reproduce});
    }
  }
  return grid;
}

std::vector<std::string> footnotes_of(const LibraryTable& table) {
  std::vector<std::string> lines{fmt::format("Run on {}. {}", table.device, legend)};
  for (const LibraryTable::Row& row : table.rows) {
    if (!row.contract.empty())
      lines.push_back(fmt::format("{}, {}: called under {}", row.library, row.op, row.contract));
  }
  for (const auto& [library, why] : table.untested) lines.push_back(fmt::format("{}, not tested: {}", library, why));
  return lines;
}

std::string markdown_table(const Grid& grid) {
  std::string text;
  for (const std::vector<std::string>& row : grid) {
    for (const std::string& cell : row) {
      text += "| ";
      for (const char c : html_escaped(cell)) text += c == '|' ? "&#124;" : std::string(1, c);
      text += " ";
    }
    text += "|\n";
    if (&row == &grid.front())
      text += fmt::format("|{}|\n", fmt::join(std::vector<std::string>(row.size(), "---"), "|"));
  }
  return text;
}

std::string html_table(const Grid& grid) {
  std::string text = "<table>";
  for (const std::vector<std::string>& row : grid) text += table_row(row, &row == &grid.front() ? "th" : "td");
  return text + "</table>\n";
}

}  // namespace

std::string to_text(const LibraryTable& table) {
  const Grid overview = overview_of(table);
  std::vector<std::size_t> widths(overview.front().size());
  for (const std::vector<std::string>& row : overview) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const std::vector<std::string>& row : overview) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) text += fmt::format("{:<{}}  ", row[i], widths[i]);
    text += row.back() + "\n";
  }
  const Grid faults = faults_of(table);
  for (const std::vector<std::string>& fault : std::span(faults).subspan(1))
    text += fmt::format("\n{}: {}\n  workaround: {}\n  to see it:  {}\n", fault[0], fault[1], fault[2], fault[3]);
  return printable(fmt::format("{}\n{}\n", text, fmt::join(footnotes_of(table), "\n")));
}

std::string to_markdown(const LibraryTable& table) {
  std::string text = markdown_table(overview_of(table)) + "\n";
  if (const Grid faults = faults_of(table); faults.size() > 1) text += markdown_table(faults) + "\n";
  for (const std::string& line : footnotes_of(table)) text += "- " + html_escaped(line) + "\n";
  return text;
}

std::string to_html(const LibraryTable& table) {
  std::string body = "<h1>What can be trusted here</h1>\n" + html_table(overview_of(table));
  if (const Grid faults = faults_of(table); faults.size() > 1) body += "<h2>Faults</h2>\n" + html_table(faults);
  for (const std::string& line : footnotes_of(table)) body += "<p>" + html_escaped(line) + "</p>\n";
  return html_page("losscheck survey", body);
}

std::string to_json(const LibraryTable& table) {
  constexpr int survey_version = 1;
  nlohmann::json rows = nlohmann::json::array();
  for (const LibraryTable::Row& row : table.rows) {
    nlohmann::json cells;
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      const LibraryTable::Cell& cell = row.cells[i];
      cells[table.situations[i]] = {{"grade", id_of(cell.grade)},
                                    {"finding", cell.finding},
                                    {"workaround", cell.workaround},
                                    {"reproduce", cell.reproduce}};
    }
    rows.push_back({{"library", row.library},
                    {"version", row.version},
                    {"op", row.op},
                    {"contract", row.contract},
                    {"situations", cells}});
  }
  const nlohmann::json survey{{"format_version", survey_version},
                              {"device", table.device},
                              {"environment", table.environment},
                              {"rows", rows},
                              {"untested", table.untested}};
  return survey.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace losscheck
