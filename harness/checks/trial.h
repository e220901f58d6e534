#pragma once

#include <algorithm>

#include "harness/candidates/candidate.h"
#include "harness/judging/compare.h"

namespace losscheck {

/// Checks that make many calls keep to problems of this cost, unless they are asked for by name.
constexpr double small_cost = 6e4;

struct TrialSettings {
  Tolerance tolerance;
  Placement placement;
  std::uint64_t seed = 0;
  int runs = 2;
  bool fresh_process = false;  ///< Starting a process is slow, so a run does it on one problem of each op.
};

/// One call of the candidate.
struct Run {
  Episode episode;
  Subject* subject;  ///< Null if the problem is invalid on purpose.
  Conditions conditions;
  Outcome outcome;
  Index number;

  [[nodiscard]] const Arrays& outputs() const { return outcome.outputs; }
};

/// Ends a check. Checks are written as a row of requirements, and the first that fails throws this.
struct Diverged {
  Finding finding;
  Run run;
};

/// Empty if the outputs are the op's, in the right shapes.
[[nodiscard]] std::string shape_fault(const Problem& problem, const Arrays& outputs);

/// One problem and one candidate, as the checks see them.
class Trial {
 public:
  Trial(Subject& given, Candidate& judged, TrialSettings asked);

  /// The plain call that every check starts from. Made once.
  const Run& baseline();
  /// Forgets the calls of the previous check.
  void begin_check();

  /// Calls the candidate, and requires an answer. Returns nothing if it does not support the call.
  std::optional<Run> call(const std::string& label, Subject& problem, Conditions conditions = {});
  /// Records a call that the check made itself.
  Run record(const std::string& label, const Problem& problem, Subject* judged_by, const Conditions& conditions,
             Outcome outcome);
  /// Gives each call its own order of threads on the emulator.
  [[nodiscard]] Conditions scheduled(Conditions conditions) const;

  /// No error, no crash, no damage, and outputs of the right shapes.
  void require_answer(const Run& run) const;
  /// Within budget of the reference.
  Errors require_accurate(const Run& run) const;
  void require_same_bits(const Run& run, const Arrays& earlier) const;
  /// For a change that must not matter: accurate, and for our own kernels the bits of `earlier` too.
  /// Returns true if the bits are the same.
  bool require_unchanged(const Run& run, const Arrays& earlier) const;
  [[noreturn]] void diverge(const Run& run, const std::string& kind, const std::string& message) const;

  [[nodiscard]] Errors errors_of(const Run& run) const;
  [[nodiscard]] bool is_ours() const { return candidate.traits().ours; }
  [[nodiscard]] bool is_small() const { return subject.cost() <= small_cost; }

  Subject& subject;
  const Problem& problem;
  Candidate& candidate;
  const TrialSettings settings;
  bool batch_changed_bits = false;
  std::optional<Errors> baseline_errors;

 private:
  Outcome ask(const Problem& given, const Conditions& conditions);

  std::optional<Run> baseline_;
  std::vector<Episode> history_;
};

}  // namespace losscheck
