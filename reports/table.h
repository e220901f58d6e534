#pragma once

#include <cstdio>

#include "reports/record.h"

namespace losscheck {

/// Prints a run as it goes: one aligned row for all the seeds of a case, and a progress bar on a terminal.
class Table {
 public:
  /// `candidate_width` 0 leaves that column out. With `only_failures`, other rows are not shown.
  Table(std::size_t case_width, std::size_t candidate_width, bool only_failures);

  void add(const TrialRecord& trial);
  void show_progress(double share, const std::string& current);
  /// Prints the rows that are still held back.
  void flush();

 private:
  struct Row {
    TrialRecord worst;
    int seeds = 0;
  };

  void clear_progress();

  std::size_t case_width_;
  std::size_t candidate_width_;
  bool only_failures_;
  bool on_terminal_;
  bool has_heading_ = false;
  std::vector<Row> pending_;
};

/// The divergences by pattern, the remarks and the verdict.
void print_summary(const RunRecord& run);

}  // namespace losscheck
