#pragma once

#include <chrono>
#include <memory>

#include "harness/checks/trial.h"

namespace losscheck {

/// `unclear` is all that is neither the same failure nor plainly its absence: a refusal, another failure, an error
/// that may only have sunk below a wider budget, or a problem that was not tried.
enum class Response { fails, passes, unclear };

/// What the candidate made of one problem.
struct Probe {
  Response response = Response::unclear;
  Subject* subject = nullptr;  ///< Null if the problem was not tried.
  std::shared_ptr<Subject> owner{};
  Errors errors{};
  Index worst = 0;        ///< The sequence that is most wrong.
  bool is_wrong = false;  ///< Well over budget, in whatever way.
  bool is_right = false;  ///< Within budget, whatever the response.

  [[nodiscard]] const Problem& problem() const { return subject->problem; }
  [[nodiscard]] bool fails() const { return response == Response::fails; }
  [[nodiscard]] bool passes() const { return response == Response::passes; }
};

/// Puts other problems to a candidate in the way in which one went wrong, and says whether they go wrong alike.
class Experiment {
 public:
  using Clock = std::chrono::steady_clock;

  /// After `deadline`, nothing more is tried.
  Experiment(Trial& trial, const Call& call, const Finding& finding, Clock::time_point deadline);

  /// False for a finding that no single call shows.
  [[nodiscard]] static bool can_repeat(const Finding& finding);

  /// The finding itself, with no new call.
  [[nodiscard]] Probe original() const;
  /// Whether a new call on the original problem is right.
  [[nodiscard]] bool is_right_now();
  /// How many of so many new calls on the original problem fail.
  [[nodiscard]] int failures_in(int calls);
  /// `before` is the failing problem that `changed` was made from. `is_fit` can reject it before it is tried.
  [[nodiscard]] Probe on(const Problem& changed, const Probe& before,
                         const std::function<bool(const Subject&)>& is_fit = nullptr);

  [[nodiscard]] bool assumes(Assumption assumption) const { return trial_.assumes(assumption); }
  [[nodiscard]] bool comes_and_goes() const { return comes_and_goes_; }
  /// True if what is wrong is NaN, an infinity, or a stand-in for one.
  [[nodiscard]] bool is_out_of_range() const { return is_out_of_range_; }

 private:
  [[nodiscard]] Probe judged(Probe probe, const Outcome& outcome, const Probe& before) const;
  [[nodiscard]] Outcome ask(const Problem& problem);

  Trial& trial_;
  const Call& call_;
  const Finding& finding_;
  Clock::time_point deadline_;
  bool comes_and_goes_;
  std::optional<NonFinite> non_finite_;  ///< The gravest that the finding has.
  bool is_out_of_range_;
  std::uint64_t calls_ = 0;
};

}  // namespace losscheck
