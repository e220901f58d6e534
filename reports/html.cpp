#include "reports/html.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cases/errors.h"
#include "reports/report.h"
#include "reports/summary.h"
#include "reports/text.h"
#include "reports/version_1.h"

namespace losscheck {
namespace {

/// A file of reports/pages/. In those of HTML, {name} marks a place to fill.
const std::string& page_part(const std::string& name) {
  static const std::map<std::string, std::string> parts{
#include "pages.inc"
  };
  return parts.at(name);
}

template <typename... Fields>
std::string filled(const std::string& name, const Fields&... fields) {
  return fmt::format(fmt::runtime(page_part(name)), fields...);
}

/// As text that JavaScript's Number() reads, since JSON has no infinity.
std::string number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return fmt::format("{:.9g}", value);
}

/// A view with a bounded number of cells. Each stands for a block of the lattice, and shows that block's worst cell.
nlohmann::json reduced_view(const std::string& name, const Document& view) {
  constexpr Index most_frames = 250;
  constexpr Index most_columns = 100;
  for (const char* array : {"reference", "candidate", "error_over_budget"}) {
    if (!view.arrays.contains(array) || view.arrays.at(array).shape().size() != 2 ||
        view.arrays.at(array).shape() != view.arrays.begin()->second.shape()) {
      refuse("lattice/", name, "/", array, " is missing or has the wrong shape");
    }
  }
  const Tensor& reference = view.arrays.at("reference");
  const std::vector<double> excess = view.arrays.at("error_over_budget").values();
  const Index frames = reference.shape()[0];
  const Index columns = reference.shape()[1];
  const Index frame_step = frames / (most_frames + 1) + 1;
  const Index column_step = columns / (most_columns + 1) + 1;

  nlohmann::json cells = nlohmann::json::array();
  for (Index frame = 0; frame < frames; frame += frame_step) {
    for (Index column = 0; column < columns; column += column_step) {
      Index worst = -1;
      for (Index t = frame; t < std::min(frame + frame_step, frames); ++t) {
        for (Index i = t * columns + column; i < t * columns + std::min(column + column_step, columns); ++i) {
          if (!std::isnan(excess[i]) && (worst < 0 || excess[i] > excess[worst])) worst = i;
        }
      }
      if (worst < 0) continue;
      cells.push_back({worst / columns, worst % columns, number(reference.get(worst)),
                       number(view.arrays.at("candidate").get(worst)),
                       std::isinf(excess[worst]) ? "Infinity" : fmt::format("{:.3g}", excess[worst])});
    }
  }
  return {{"name", name},       {"axis", view.text("columns")}, {"frames", frames},
          {"columns", columns}, {"frameStep", frame_step},      {"columnStep", column_step},
          {"cells", cells}};
}

std::string worst_elements(const Document& report) {
  constexpr std::size_t most_shown = 10;
  std::string rows;
  const Arrays& references = report.group("reference").arrays;
  for (const std::string& name : wrong_outputs(report)) {
    const auto stored = report.arrays.find(name);
    if (stored == report.arrays.end() || !references.contains(name)) continue;
    const Tensor& reference = references.at(name);
    if (stored->second.shape() != reference.shape()) continue;
    const std::vector<double> got = stored->second.values();
    const std::vector<double> expected = reference.values();
    std::multimap<double, Index, std::greater<>> worst;
    for (Index i = 0; i < std::ssize(got); ++i) {
      if (got[i] == expected[i] || std::isnan(expected[i])) continue;
      const double error = std::isnan(got[i]) ? HUGE_VAL : std::abs(got[i] - expected[i]);
      if (worst.size() == most_shown && error <= worst.rbegin()->first) continue;
      worst.emplace(error, i);
      if (worst.size() > most_shown) worst.erase(std::prev(worst.end()));
    }
    for (const auto& [error, i] : worst) {
      rows += table_row({name + to_string(unravel(i, reference.shape())), number(got[i]), number(expected[i]),
                         fmt::format("{:.3g}", error)});
    }
  }
  return rows.empty()
             ? ""
             : "<h2>Worst elements</h2>\n<table>" +
                   table_row({"element", "candidate", "reference", "absolute error"}, "th") + rows + "</table>\n";
}

std::string lattice_section(const Document& lattice) {
  if (lattice.groups.empty()) return "";
  nlohmann::json data{{"stage", lattice.text("view")},
                      {"frame", lattice.number("frame", -1)},
                      {"column", lattice.number("column", -1)}};
  for (const auto& [name, view] : lattice.groups) data["views"].push_back(reduced_view(name, view));
  // No text in the data may end its script element.
  std::string text;
  for (const char c : data.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace))
    text += c == '<' ? "\\u003c" : std::string(1, c);
  return filled("lattice.html", fmt::arg("sequence", html_escaped(lattice.text("sequence"))), fmt::arg("data", text),
                fmt::arg("script", page_part("page.js")));
}

std::string index_row(const IndexEntry& entry) {
  const Document report{entry.attributes, {}, {}};
  std::string link;
  for (const unsigned char c : entry.page) {
    const bool is_plain = std::isalnum(c) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
    link += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  std::string row = table_row({report.text("case"), report.text("dtype"), report.text("seed"), report.text("check"),
                               report.text("pattern"), fmt::format("{:.3g}", report.number("max_abs_error"))});
  return row.insert(row.rfind("</tr>"), fmt::format("<td><a href=\"{}\">open</a></td>", link));
}

Clue clue_in(const Document& report) {
  Clue clue{.candidate = report.text("candidate"),
            .op = report.text("op"),
            .excuse = parse_ids<Assumption>(report.text("excuse")),
            .message = report.text("message"),
            .stored = !report.attributes.contains("experiment")};
  const bool has_id = report.attributes.contains("pattern_id");
  clue.pattern =
      has_id ? parse_pattern(report.text("pattern_id")) : patterns_of_version_1(report.text("pattern")).front();
  std::istringstream triggers(report.text("trigger_ids"));
  for (std::string id; triggers >> id;) clue.triggers.push_back(parse_pattern(id));
  return clue;
}

/// The reports of one cause, folded under its heading.
std::string index_section(const Cause& cause, const std::vector<const IndexEntry*>& entries) {
  constexpr std::size_t most_unfolded = 5;
  const Document first{entries.front()->attributes, {}, {}};
  std::string heading = fmt::format("{}: {}", first.text("candidate"), cause.sentence);
  if (first.text("kind") == id_of(FindingKind::error)) heading += ": " + gist_of(first.text("message"));
  heading += fmt::format(" ({})", counted(std::ssize(entries), "report"));
  const auto is_excused = [](const IndexEntry* entry) { return entry->attributes.contains("excuse"); };
  if (std::ranges::all_of(entries, is_excused)) heading += "; excused by --assume " + first.text("excuse");
  std::string rows = table_row({"case", "dtype", "seed", "check", "pattern", "max abs error", ""}, "th");
  for (const IndexEntry* entry : entries) rows += index_row(*entry);
  return fmt::format("<details{}><summary>{}</summary>\n<table>{}</table></details>\n",
                     entries.size() <= most_unfolded ? " open" : "", html_escaped(heading), rows);
}

}  // namespace

std::string table_row(const std::vector<std::string>& cells, const char* tag) {
  std::string row = "<tr>";
  for (const std::string& cell : cells) row += fmt::format("<{0}>{1}</{0}>", tag, html_escaped(cell));
  return row + "</tr>\n";
}

std::string html_page(const std::string& title, const std::string& body) {
  return filled("page.html", fmt::arg("title", html_escaped(title)), fmt::arg("style", page_part("page.css")),
                fmt::arg("body", body));
}

std::string to_html(const Document& report, const std::string& title) {
  std::string environment;
  for (const auto& [name, value] : report.group("environment").attributes)
    environment += table_row({name, to_string(value)});
  fmt::dynamic_format_arg_store<fmt::format_context> fields;
  const auto add = [&](const char* name, const std::string& html) { fields.push_back(fmt::arg(name, html)); };
  for (const char* name : {"pattern", "candidate", "check", "case", "op", "dtype", "seed", "device", "reproduce"})
    add(name, html_escaped(report.text(name)));
  add("verdict", report.text("kind") == id_of(FindingKind::printed) ? "Notice" : "Diverged");
  add("explanation", html_escaped(explain(report)));
  add("lattice", lattice_section(report.group("lattice")));
  add("worst_elements", worst_elements(report));
  add("environment", environment);
  return html_page(title, fmt::vformat(page_part("report.html"), fields));
}

std::string html_index(const std::vector<IndexEntry>& entries) {
  std::vector<Clue> clues;
  clues.reserve(entries.size());
  for (const IndexEntry& entry : entries) clues.push_back(clue_in({entry.attributes, {}, {}}));
  const std::vector<Cause> causes = find_causes(std::move(clues));
  std::string body =
      fmt::format("<h1>{}, {}</h1>\n", counted(std::ssize(entries), "report"), counted(std::ssize(causes), "cause"));
  for (const Cause& cause : causes) {
    std::vector<const IndexEntry*> members;
    for (const std::size_t i : cause.members) members.push_back(&entries[i]);
    body += index_section(cause, members);
  }
  return html_page("losscheck reports", body);
}

}  // namespace losscheck
