#include "reports/table.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

std::string loss_text(const std::optional<double>& loss) {
  constexpr double widest_plain = 1e6;
  if (!loss) return "-";
  return std::abs(*loss) < widest_plain ? fmt::format("{:.4f}", *loss) : fmt::format("{:.4e}", *loss);
}

}  // namespace

Table::Table(std::size_t case_width, std::size_t candidate_width, Rows shown)
    : case_width_(std::max<std::size_t>(case_width, 4)),
      candidate_width_(candidate_width == 0 ? 0 : std::max<std::size_t>(candidate_width, 9) + 2),
      shown_(shown),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

void Table::add(const TrialRecord& trial) {
  const Origin& origin = trial.origin;
  const bool is_shown = shown_ == Rows::all || (shown_ == Rows::failures && trial.verdict == Verdict::diverged);
  if (trial.verdict == Verdict::unsupported || !is_shown) return;
  if (!pending_.empty() &&
      (pending_[0].worst.origin.case_name != origin.case_name || pending_[0].worst.origin.dtype != origin.dtype))
    flush();
  auto row =
      std::ranges::find(pending_, origin.candidate, [](const Row& other) { return other.worst.origin.candidate; });
  if (row == pending_.end()) row = pending_.insert(row, {trial, 0});
  TrialRecord& worst = row->worst;
  ++row->seeds;
  worst.verdict = std::max(worst.verdict, trial.verdict);
  if (worst.divergences.empty()) worst.divergences = trial.divergences;
  worst.absent.insert(trial.absent.begin(), trial.absent.end());
  worst.max_abs_error = std::max(worst.max_abs_error, trial.max_abs_error);
  worst.max_rel_error = std::max(worst.max_rel_error, trial.max_rel_error);
  worst.over_budget = std::max(worst.over_budget, trial.over_budget);
}

void Table::flush() {
  clear_progress();
  const auto print = [&](const std::string& name, const std::string& candidate, const auto&... cells) {
    fmt::print("{:<{}}  {:<{}}", printable(name), case_width_, candidate_width_ == 0 ? "" : printable(candidate),
               candidate_width_);
    fmt::print("{:<8}  {:>5}  {:>11}  {:>9}  {:>9}  {:>9}  {}\n", cells...);
  };
  if (!pending_.empty() && !std::exchange(has_heading_, true)) {
    print("case", "candidate", "dtype", "seeds", "loss[0]", "max abs", "max rel", "of budget", "verdict");
  }
  for (const auto& [trial, seeds] : pending_) {
    const bool has_failed = trial.verdict == Verdict::diverged && !trial.divergences.empty();
    const bool is_measured = trial.verdict != Verdict::not_run && (!has_failed || trial.max_abs_error > 0);
    const auto error = [&](double value) { return is_measured ? fmt::format("{:.2e}", value) : "-"; };
    const bool is_plain = is_measured && trial.over_budget < 1000;
    print(trial.origin.case_name, trial.origin.candidate, trial.origin.dtype, seeds, loss_text(trial.loss),
          error(trial.max_abs_error), error(trial.max_rel_error),
          is_plain ? fmt::format("{:.2f}", trial.over_budget) : error(trial.over_budget),
          verdict_text(trial) + (has_failed ? " in " + trial.divergences.front().check : ""));
  }
  pending_.clear();
  std::fflush(stdout);
}

void Table::show_progress(double share, const std::string& current) {
  constexpr int width = 30;
  if (!on_terminal_) return;
  const int done = static_cast<int>(std::clamp(share, 0.0, 1.0) * width);
  fmt::print(stderr, "\r\x1b[K[{:<{}}] {:3.0f}% {:.40}", std::string(done, '#'), width, 100 * share,
             printable(current));
}

void Table::clear_progress() {
  if (on_terminal_) fmt::print(stderr, "\r\x1b[K");
}

void Table::close() {
  flush();
  if (has_heading_) fmt::print("\n");
}

}  // namespace losscheck
