#pragma once

#include "reports/finding.h"

/// What `verify survey` finds: library by situation.
namespace losscheck {

/// From best to worst.
enum class Grade { not_taken, right, imprecise, not_run, wrong };
template <>
struct Ids<Grade> {
  static constexpr const char* noun = "grade";
  static constexpr std::array ids{"not_taken", "right", "imprecise", "not_run", "wrong"};
};

struct LibraryTable {
  struct Cell {
    Grade grade = Grade::not_taken;
    std::string finding{};  ///< This and the rest are empty unless it is worse than right.
    std::string workaround{};
    std::string reproduce{};
  };
  struct Row {
    std::string library;
    std::string version;
    std::string op;
    std::string contract{};
    std::vector<Cell> cells{};  ///< One for each situation.
  };

  std::string device;
  Environment environment;
  std::vector<std::string> situations;
  std::vector<Row> rows;
  std::map<std::string, std::string> untested;  ///< For each other library, why.
};

[[nodiscard]] std::string to_text(const LibraryTable& table);
[[nodiscard]] std::string to_markdown(const LibraryTable& table);
[[nodiscard]] std::string to_json(const LibraryTable& table);
[[nodiscard]] std::string to_html(const LibraryTable& table);

}  // namespace losscheck
