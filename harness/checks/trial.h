#pragma once

#include <algorithm>

#include "harness/candidates/call_log.h"
#include "harness/judging/measured.h"
#include "reports/record.h"

namespace losscheck {

/// Checks that make many calls keep to problems of this cost, unless they are asked for by name.
constexpr double small_cost = 6e4;

/// On a problem that may start processes, one plain call in this many is made in a new one.
constexpr int runs_per_process = 8;

struct TrialSettings {
  Tolerance tolerance;
  Contract contract{};   ///< All of it: what the candidate declares, and what the command line adds.
  Promises promises{};   ///< Those that are made for the candidate, beside its own.
  Starter start_anew{};  ///< Null if the candidate cannot be started anew.
  std::uint64_t seed = 0;
  int runs = 1;                           ///< How often each check is made.
  bool fresh_process = false;             ///< Starting a process is slow, so a run does it on one problem of each op.
  bool own_data = false;                  ///< The problem is a user's, not one that was generated.
  bool all_runs = false;                  ///< Make all the runs even after a finding, since that may be a known one.
  std::vector<PastCall> earlier_calls{};  ///< Made before the baseline, and not judged.
  CallLog* log = nullptr;                 ///< Gets every call, unless it is null.
};

constexpr const char* plain_call_id = "as_given";

/// One of the calls that a check makes.
struct Step {
  std::string id;     ///< Known failures and baselines refer to it, so it never changes.
  std::string label;  ///< For a person.
  /// What sets it apart from the plain call, and so is the pattern if it alone goes wrong.
  std::optional<Pattern> circumstance{};
};

/// One call of the candidate.
struct Call {
  Step step;
  Problem problem;
  Subject* subject;  ///< Null if the problem is invalid on purpose.
  Conditions conditions;
  Outcome outcome;
  Index number;  ///< Its place among the calls of its check. The baseline is 0.

  [[nodiscard]] const Arrays& outputs() const { return outcome.outputs; }
};

/// A finding, with what a diagnosis needs to look into it.
struct Flagged {
  Finding finding;
  Call call;
  Arrays repeated;  ///< A wrong answer that was reported before, and that this finding leaves out.
};

/// Empty if the outputs are the op's, in the right shapes.
[[nodiscard]] std::string shape_fault(const Problem& problem, const Arrays& outputs);

/// One problem and one candidate, as the checks see them. A check is a row of requirements. One that fails stores a
/// finding and the check goes on, so that a known fault hides no other.
class Trial {
 public:
  /// Its subject is `given`, adapted to the contract.
  Trial(Subject& given, Candidate& judged, TrialSettings asked);

  /// The plain call that every check starts from. Made once.
  const Call& baseline();
  /// Starts run `round` of a check, counted from 0. With `at_any_size` it ignores its limits on size.
  void begin_check(const std::string& name, bool at_any_size, int round);
  [[nodiscard]] bool is_first_round() const { return round_ == 0; }
  /// True if the candidate has taken a call in this run of the check.
  [[nodiscard]] bool has_called() const { return history_.size() > 1; }
  /// The baseline in a check's first run, and a new call like it in each later one.
  std::optional<Call> plain_call();
  /// Whether the check may go on to a part that keeps to problems of `largest_cost`. If not, that is noted.
  bool affords(double largest_cost);

  /// Calls the candidate, and requires an answer. Returns nothing if it does not support the call, or gave none.
  std::optional<Call> call(const Step& step, Subject& given, const Conditions& conditions = {});
  /// The same without the requirement. `judged_by` is null for a problem that is invalid on purpose.
  std::optional<Call> attempt(const Step& step, const Problem& given, Subject* judged_by, const Conditions& conditions);
  /// One call for each problem, each in a thread of its own. Returns none if the candidate does not support that.
  std::vector<Call> attempt_together(const Step& step, const std::vector<Subject*>& given,
                                     const Conditions& conditions);
  /// The plain call, of the same candidate in a new process.
  Call attempt_in_fresh_process(const Step& step);
  /// A call outside the checks, for a diagnosis.
  Outcome ask(const Problem& given, const Conditions& conditions);

  /// No error, no crash, no damage, and outputs of the right shapes. Returns true if there are outputs to judge.
  bool require_answer(const Call& call);
  /// Within budget of the reference. `earlier` is the answer of `source`, in this call's shapes: if that was reported
  /// as wrong, to repeat its errors is no new finding.
  void require_accurate(const Call& call, const Subject* source = nullptr, const Arrays& earlier = {});
  void require_same_bits(const Call& call, const Arrays& earlier);
  /// For a change that must not matter: accurate, and the bits of `earlier` too if those are promised.
  /// Returns true if the bits are the same.
  bool require_unchanged(const Call& call, const Subject& source, const Arrays& earlier);
  /// Stores a finding, unless one with the same symptoms is stored already. By default its pattern is its kind's.
  void flag(const Call& call, FindingKind kind, const std::string& message, Symptoms symptoms = {},
            const Arrays& repeated = {}, const std::optional<Pattern>& pattern = {});

  /// The outputs as they are judged: with other people's conventions tolerated, and without the errors of `repeated`.
  [[nodiscard]] Arrays judged_outputs(Subject& given, const Arrays& outputs, const Arrays& repeated = {}) const;
  [[nodiscard]] Errors errors_of(const Call& call, const Arrays& repeated = {}) const;
  /// True once the plain answer to `given` has been reported as wrong.
  [[nodiscard]] bool was_reported(const Subject& given) const { return reported_.contains(&given); }
  [[nodiscard]] bool is_promised(Promise promise) const {
    return candidate.traits().promises.contains(promise) || settings.promises.contains(promise);
  }
  [[nodiscard]] bool assumes(Assumption assumption) const { return settings.contract.assumes(assumption); }

  Subject& subject;
  const Problem& problem;
  Candidate& candidate;
  const TrialSettings settings;

  // What has been found so far. A finding leaves only if it repeats one that stays.
  std::vector<Flagged> flagged;
  TrialRecord record;
  std::optional<Inaccuracy> inaccuracy;  ///< The worst, among the answers that are within budget.
  std::optional<Errors> baseline_errors;

 private:
  [[nodiscard]] Conditions scheduled(Conditions conditions) const;
  /// Like `ask`, but a problem that the contract assumes away is unsupported.
  [[nodiscard]] Outcome ask_about(Subject& given, const Conditions& conditions);
  [[nodiscard]] bool answers_a_plain_problem(const Problem& like);
  [[nodiscard]] bool has_promised_an_answer(const Problem& given, const Conditions& conditions) const;
  /// Decides whether a refusal is `unsupported` or an error, and throws if it means that nothing can be tested.
  void settle_refusal(const Problem& given, const Conditions& conditions, Outcome& outcome);
  Call note_call(const Step& step, const Problem& given, Subject* judged_by, const Conditions& conditions,
                 Outcome outcome);
  [[nodiscard]] std::string shape_fault_of(const Call& call) const;
  [[nodiscard]] CallRecord record_of(const Call& call) const;
  void add_errors(Flagged& found) const;

  std::optional<Call> baseline_;
  std::set<const Subject*> reported_;
  std::string check_;
  bool at_any_size_ = false;
  int round_ = 0;
  std::vector<CallRecord> history_;
  Index calls_before_baseline_ = 0;
  Index calls_before_check_ = 0;
};

}  // namespace losscheck
