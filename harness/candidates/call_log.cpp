#include "harness/candidates/call_log.h"

#include "cases/files/problem_file.h"

namespace losscheck {

Document to_document(const PastCall& call) {
  Document document = to_document(call.problem);
  document.attributes["strides"] = id_of(call.conditions.layout);
  document.attributes["poison"] = Index{call.conditions.poison};
  return document;
}

PastCall to_past_call(const Document& document) {
  Document problem = document;
  problem.attributes.erase("strides");
  problem.attributes.erase("poison");
  const double poison = document.number("poison");
  if (poison != 0 && poison != nan_poison && poison != huge_poison && poison != faint_poison)
    refuse("poison is ", poison, "; expected 0, ", faint_poison, ", ", huge_poison, " or ", nan_poison);
  return {to_dump(problem).problem,
          {.layout = parse_id<Layout>(document.text("strides", "dense")), .poison = static_cast<int>(poison)}};
}

void CallLog::add(const PastCall& call, const Outcome& outcome) {
  // Each call takes up to 8 of the 10,000 objects that an HDF5 file of ours may have.
  constexpr std::size_t most_calls = 1000;
  const Index number = count_++;
  const Index bytes = Document{{}, call.problem.inputs, {}}.byte_count();
  if (bytes > most_bytes_ / 2 || outcome.is_unsupported()) return;
  const bool ended_process = outcome.kind == Outcome::Kind::crash || outcome.kind == Outcome::Kind::timeout;
  entries_.push_back({number, bytes, call, ended_process});
  bytes_ += bytes;
  while (bytes_ > most_bytes_ || entries_.size() > most_calls) {
    bytes_ -= entries_[1].bytes;
    entries_.erase(entries_.begin() + 1);
  }
}

std::vector<PastCall> CallLog::first(Index count) const {
  std::vector<PastCall> calls;
  for (const Entry& entry : entries_) {
    if (entry.number >= count) break;
    calls.push_back(entry.call);
    if (entry.ended_process) calls.clear();
  }
  return calls;
}

}  // namespace losscheck
