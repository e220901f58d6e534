#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "harness/candidates/promises.h"
#include "harness/judging/compare.h"
#include "reports/contract.h"

namespace losscheck {

enum class Layout {
  dense,
  time_major,        ///< Real arrays have their first two axes swapped in memory.
  strided,           ///< Every array is a slice of a larger one.
  unaligned,         ///< Every array starts one element past an aligned address.
  wide_indices,      ///< Integers are int64.
  host_indices,      ///< Integers stay on the host while the logits are on the device.
  far_indices,       ///< Integers are on another device.
  in_place,          ///< The gradient overwrites the logits.
  expanded_weights,  ///< grad_loss is one number with a stride of 0, as autograd passes it for a sum or a mean.
  strided_inputs,    ///< These two are `strided` on one side, and `dense` on the other.
  strided_outputs,
};
[[nodiscard]] inline bool has_gaps(Layout layout) {
  return layout == Layout::strided || layout == Layout::strided_inputs || layout == Layout::strided_outputs;
}
[[nodiscard]] inline bool is_contiguous(Layout layout) { return layout != Layout::time_major && !has_gaps(layout); }
/// True for the layouts that the promise `any_layout` covers: all that leave each array on its device, and apart.
[[nodiscard]] inline bool is_about_strides_or_widths(Layout layout) {
  return !is_contiguous(layout) || layout == Layout::unaligned || layout == Layout::wide_indices;
}
template <>
struct Ids<Layout> {
  static constexpr const char* noun = "layout";
  static constexpr std::array ids{"dense",          "time_major",  "strided",  "unaligned",        "wide_indices",
                                  "host_indices",   "far_indices", "in_place", "expanded_weights", "strided_inputs",
                                  "strided_outputs"};
};

/// Bytes that outputs, workspaces and guard bands are filled with beforehand.
constexpr int nan_poison = 0xff;
constexpr int huge_poison = 0x7b;
/// For a diagnosis: a number so small that to add anything to it changes its bytes.
constexpr int faint_poison = 0x11;

/// How a problem is put to a candidate. None of it may change the answer.
struct Conditions {
  Layout layout = Layout::dense;
  int poison = 0;            ///< If not 0, buffers also get guard bands, and inputs are checked afterwards.
  bool side_stream = false;  ///< On a stream of its own, behind a slow copy of the inputs.
  bool graph = false;        ///< Captured in a CUDA graph.
  bool stages = false;       ///< Ask for scores, alpha and beta too.
  std::uint64_t schedule = 0;
  Contract contract{};  ///< `run_under` sets it. It says how the arrays are arranged, and what each parameter gets.
};

/// A write that a candidate should not have made.
struct Damage {
  std::string array;
  bool inside = false;  ///< In an input itself, not around an array.
};

struct Outcome {
  enum class Kind {
    computed,
    unsupported,      ///< Its interface does not take this op, dtype, option or layout.
    refused,          ///< Its own code says that it does not handle this.
    not_implemented,  ///< A library that it calls says so, which is an error unless plain problems fare alike.
    no_backward,      ///< The same, but from the backward pass of a loss that it did compute.
    cannot_run,       ///< Some of its code does not compile or import.
    error,
    crash,
    timeout,
    out_of_memory,
  };
  Kind kind = Kind::computed;
  std::string message{};
  std::string exception{};  ///< The type of what it threw, or how its process ended.
  std::string grounds{};    ///< The source of the `raise` or `assert` that threw it, with the condition.
  Arrays outputs{};
  std::optional<ReducedLoss> reduced_loss{};  ///< A dump may have this in place of the output `loss`.
  std::vector<Damage> damage{};
  std::string route{};    ///< The backend that it took, if it has several.
  std::string printed{};  ///< What it wrote to standard output.

  [[nodiscard]] bool is_unsupported() const { return kind == Kind::unsupported || kind == Kind::refused; }
  [[nodiscard]] static Outcome failure(Kind why, std::string text) { return {.kind = why, .message = std::move(text)}; }
};

struct Timing {
  std::vector<double> seconds{};  ///< Empty if it cannot be timed.
  double peak_bytes = 0;          ///< Beyond the inputs; 0 if unknown.
  std::string note{};
};

/// What gets judged.
class Candidate {
 public:
  struct Traits {
    std::string spec;
    std::string device = "cpu";
    Promises promises{};
    std::vector<Contract> contracts{};  ///< Those that its code declares: one, or one for each op.
    bool reentrant = false;             ///< Keeps no state, so problems may go to it in any order, several at once.
    bool emulated = false;
    bool makes_outputs = false;  ///< It is given no memory for them.
    bool is_users = false;       ///< A function, a plug-in or a dump: all of a command line's contract applies to it.
    bool stored = false;         ///< It is a dump: one answer to one problem.
    std::map<std::string, Dtype> saved_in_half{};  ///< A dump's outputs that were narrowed when it was saved.
    std::string version{};                         ///< A hash of its code, unless that is part of this program.
    std::vector<std::string> files{};              ///< Those that its code was read from.
    Environment environment{};
  };

  virtual ~Candidate() = default;
  [[nodiscard]] const Traits& traits() const { return traits_; }

  /// What it declares for this op, with what the command line adds.
  [[nodiscard]] Contract contract_for(Op op, const Contract& given) const;
  /// What its author should know, whatever the verdict.
  [[nodiscard]] virtual std::vector<std::string> notices(const Contract& /*contract*/) const { return {}; }

  /// Reports a failure in the outcome. It throws only if the candidate cannot be reached at all.
  [[nodiscard]] virtual Outcome run(const Problem& problem, const Conditions& conditions) = 0;
  /// Runs each problem in a thread of its own, all at once.
  [[nodiscard]] virtual std::vector<Outcome> run_together(const std::vector<Problem>& problems,
                                                          const Conditions& conditions);
  /// Times loss and gradient, or the whole pruned pipeline if the problem has a `range_width`.
  [[nodiscard]] virtual Timing time(const Problem& problem, const Conditions& conditions, double seconds);

 protected:
  Traits traits_;
};

/// Starts a candidate anew, in a process of its own.
using Starter = std::function<std::unique_ptr<Candidate>()>;

/// The options that foreign code is told of: those that differ from their defaults and bear on this op.
[[nodiscard]] Attributes foreign_options(const Problem& problem);
/// The problem with a `grad_loss` of ones, if it is a loss and has none.
[[nodiscard]] Problem with_grad_loss(Problem problem);

/// Calls `once`, which returns the time that it took, to warm up and then for about `seconds`.
[[nodiscard]] std::vector<double> repeat_timing(double seconds, const std::function<double()>& once);

}  // namespace losscheck
