#include "harness/diagnosis/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>

#include "reports/text.h"

namespace losscheck {

std::vector<double> Evidence::excess(const std::string& name, Index sequence) const {
  const Arrays& allowed = subject.budget(tolerance).allowed;
  const std::vector<double> expected = slice_of(subject.expected().at(name), sequence);
  const std::vector<double> limits =
      allowed.contains(name) ? slice_of(allowed.at(name), sequence) : std::vector<double>(expected.size());
  const double largest = facts(spec(subject.problem.op).find(name)->dtype(subject.problem.dtype())).largest;
  std::vector<double> values = slice_of(outputs.at(name), sequence);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = error_over_budget(values[i], expected[i], limits[i], largest);
  return values;
}

BadSequences find_bad_sequences(const Evidence& evidence) {
  BadSequences bad;
  double worst = 1;
  for (Index b = 0, batch = evidence.subject.problem.sizes().batch; b < batch; ++b) {
    double largest = 0;
    for (const auto& entry : evidence.subject.expected()) {
      if (!evidence.outputs.contains(entry.first)) continue;
      for (const double excess : evidence.excess(entry.first, b)) largest = std::max(largest, excess);
    }
    if (largest > 1) bad.all.push_back(b);
    if (largest > worst) std::tie(worst, bad.worst) = std::pair(largest, b);
  }
  return bad;
}

std::string why_infeasible(const Problem& problem, Index sequence) {
  const Index frames = problem.frames(sequence);
  const Index symbols = problem.symbols(sequence);
  const std::vector<Index> labels = problem.labels(sequence);
  const Topology topology = problem.options.rnnt_type;
  Index needed = problem.op == Op::ctc || topology != Topology::regular ? symbols : std::min<Index>(symbols, 1);
  for (Index u = 1; problem.op == Op::ctc && u < symbols; ++u) needed += labels[u] == labels[u - 1] ? 1 : 0;
  if (problem.op == Op::tdt)
    needed = std::max<Index>(problem["durations"].integer(0), 1) + symbols * problem["durations"].integer(0);
  if (frames < needed) return fmt::format("the target needs {} and has {}", counted(needed, "frame"), frames);
  if (problem.op == Op::rnnt_pruned) {
    const Index least = topology == Topology::regular                      ? (symbols + frames - 1) / frames + 1
                        : topology == Topology::constrained && symbols > 0 ? 2
                                                                           : 1;
    if (problem.sizes().width < least) return fmt::format("no path fits a band narrower than {}", least);
    return "the windows do not join the start to the end, or every path in them needs a masked class";
  }
  return problem.op == Op::tdt ? "no sum of durations lands on the last frame, or every path needs a masked class"
                               : "every path needs a masked class";
}

std::string pattern_of_kind(const Finding& finding) {
  static const std::map<std::string, std::string> patterns{
      {"different_bits", "differs between runs"},
      {"crash", "crashes"},
      {"timeout", "hangs"},
      {"error", "an error on valid input"},
      {"out_of_memory", "runs out of memory"},
      {"wrong_shape", "outputs missing or misshapen"},
      {"memory_damage", "writes outside its outputs"},
      {"negative_loss", "a negative loss"},
      {"impossible_gradient", "a gradient larger than any can be"},
      {"nonzero_padding", "only in padding"},
      {"nonzero_row_sum", "gradient rows do not sum to zero"},
      {"broken_law", "the pruned and the full loss disagree"},
      {"printed", "prints to standard output"},
      {"wrong_value", "the reduced loss is wrong"},
  };
  if (finding.kind == "accepted_bad_input")
    return "accepts bad " + finding.shown.label.substr(0, finding.shown.label.find('['));
  return patterns.at(finding.kind);
}

Diagnosis diagnose(const Evidence& evidence) {
  Diagnosis diagnosis;
  const BadSequences bad = find_bad_sequences(evidence);
  if (bad.all.empty()) return diagnosis;
  diagnosis.sequence = bad.worst;
  describe_pattern(evidence, bad, diagnosis);
  locate(evidence, bad, diagnosis);
  return diagnosis;
}

}  // namespace losscheck
