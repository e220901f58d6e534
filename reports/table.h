#pragma once

#include <cstdio>

#include "reports/record.h"

namespace losscheck {

/// Prints a run as it goes: one aligned row for all the seeds of a case, and a progress bar on a terminal.
class Table {
 public:
  enum class Rows { all, failures, none };

  /// `candidate_width` 0 leaves that column out.
  Table(std::size_t case_width, std::size_t candidate_width, Rows shown);

  void add(const TrialRecord& trial);
  void show_progress(double share, const std::string& current);
  /// Prints the rows that are still held back, and then an empty line if there were any rows.
  void close();

 private:
  struct Row {
    TrialRecord worst;
    int seeds = 0;
  };

  void flush();
  void clear_progress();

  std::size_t case_width_;
  std::size_t candidate_width_;
  Rows shown_;
  bool on_terminal_;
  bool has_heading_ = false;
  std::vector<Row> pending_;
};

}  // namespace losscheck
