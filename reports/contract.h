#pragma once

#include <map>
#include <vector>

#include "reports/ids.h"

/// What a candidate takes, and what it need not withstand. docs/contracts.md describes each word for users.
namespace losscheck {

/// A form in which a candidate wants its problem, or a convention that its answer follows. We convert.
enum class Form {
  log_probs,
  true_derivative,
  time_major,
  flat_targets,
  host_lengths,
  host_targets,
  relative_lengths,
  int64,
  blank_first,
  blank_last,
  no_grad_loss,
  fastemit_gradient_only,
  always_zero_infinity,
};
template <>
struct Ids<Form> {
  static constexpr const char* noun = "form for --takes";
  static constexpr std::array ids{
      "log_probs",           "true_derivative", "time_major",  "flat_targets", "host_lengths", "host_targets",
      "relative_lengths",    "int64",           "blank_first", "blank_last",   "no_grad_loss", "fastemit_gradient_only",
      "always_zero_infinity"};
};

enum class Assumption {
  finite_padding,
  tight_padding,
  feasible,
  finite_logits,
  contiguous,
  single_thread,
  float32_math,
  unordered_sums,
};
template <>
struct Ids<Assumption> {
  static constexpr const char* noun = "assumption";
  static constexpr std::array ids{"finite_padding", "tight_padding", "feasible",     "finite_logits",
                                  "contiguous",     "single_thread", "float32_math", "unordered_sums"};
};

using Forms = std::set<Form>;
using Assumptions = std::set<Assumption>;

[[nodiscard]] const char* meaning_of(Form form);
[[nodiscard]] const char* meaning_of(Assumption assumption);

struct Contract {
  Forms forms{};
  Assumptions assumptions{};
  std::string op{};  ///< The op that a function computes, if it has no parameter that tells it.
  /// For a function's parameter, the name of what it stands for, or else a constant.
  std::map<std::string, std::string> arguments{};

  [[nodiscard]] bool takes(Form form) const { return forms.contains(form); }
  [[nodiscard]] bool assumes(Assumption assumption) const { return assumptions.contains(assumption); }
  /// True for an option that a form sets, so that the candidate need not be told of it.
  [[nodiscard]] bool implies(const std::string& option) const;
  /// The words of both. `op` and the arguments are this one's, where it has them.
  [[nodiscard]] Contract with(const Contract& more) const;
  /// As flags of `verify`.
  [[nodiscard]] std::vector<std::string> flags() const;

  bool operator==(const Contract&) const = default;
};

/// Refuses forms that contradict each other.
void validate(const Contract& contract);

}  // namespace losscheck
