#pragma once

#include <deque>

#include "cases/files/document.h"
#include "harness/candidates/candidate.h"

namespace losscheck {

struct PastCall {
  Problem problem;
  Conditions conditions;
};

/// As a problem file with the conditions as attributes, and back.
[[nodiscard]] Document to_document(const PastCall& call);
[[nodiscard]] PastCall to_past_call(const Document& document);

/// The calls that a candidate has had, for a fault that depends on them. It keeps the first, which may have sized a
/// workspace for good, and as many of the latest as a report has room for.
class CallLog {
 public:
  explicit CallLog(Index most_bytes) : most_bytes_(most_bytes) {}

  void add(const PastCall& call, const Outcome& outcome);
  /// Of all that were added, kept or not.
  [[nodiscard]] Index count() const { return count_; }
  /// Those that are kept of the first `count`, in order, back to the last one that ended the candidate's process.
  [[nodiscard]] std::vector<PastCall> first(Index count) const;

 private:
  struct Entry {
    Index number;
    Index bytes;
    PastCall call;
    bool ended_process;
  };

  Index most_bytes_;
  Index bytes_ = 0;
  Index count_ = 0;
  std::deque<Entry> entries_;
};

}  // namespace losscheck
