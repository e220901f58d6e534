#pragma once

#include <memory>
#include <optional>

#include "reports/finding.h"

namespace losscheck {

enum class Layout {
  dense,
  time_major,    ///< Real arrays have their first two axes swapped in memory.
  strided,       ///< Every array is a slice of a larger one.
  unaligned,     ///< Every array starts one element past an aligned address.
  wide_indices,  ///< Integers are int64.
  host_indices,  ///< Integers stay on the host while the logits are on the device.
  far_indices,   ///< Integers are on another device.
  in_place,      ///< The gradient overwrites the logits.
};

/// Bytes that outputs, workspaces and guard bands are filled with beforehand.
constexpr int nan_poison = 0xff;
constexpr int huge_poison = 0x7b;

/// How a problem is put to a candidate. None of it may change the answer.
struct Conditions {
  Layout layout = Layout::dense;
  int poison = 0;            ///< If not 0, buffers also get guard bands, and inputs are checked afterwards.
  bool side_stream = false;  ///< On a stream of its own, behind a slow copy of the inputs.
  bool graph = false;        ///< Captured in a CUDA graph.
  bool stages = false;       ///< Ask for scores, alpha and beta too.
  std::uint64_t schedule = 0;
};

struct Outcome {
  enum class Kind { computed, unsupported, error, crash, timeout, out_of_memory };
  Kind kind = Kind::computed;
  std::string message;
  Arrays outputs;
  std::string damage;   ///< What it wrote that it should not have.
  std::string route;    ///< The backend that it took, if it has several.
  std::string printed;  ///< What it wrote to standard output.

  [[nodiscard]] static Outcome failure(Kind why, std::string text) { return {why, std::move(text), {}, {}, {}, {}}; }
};

struct Timing {
  std::vector<double> seconds;  ///< Empty if it cannot be timed.
  double peak_bytes = 0;        ///< Beyond the inputs; 0 if unknown.
  std::string note;
};

/// What gets judged.
class Candidate {
 public:
  struct Traits {
    std::string spec;
    std::string device = "cpu";
    bool ours = false;       ///< Held to the strict budget, and to the same bits in any batch.
    bool built_in = false;   ///< Our own code, so bad input is tried by default.
    bool reentrant = false;  ///< Keeps no state, so problems may go to it in any order, several at once.
    bool emulated = false;
    bool attached = false;  ///< It lives in the process that started `verify`, so it cannot be started anew.
    Environment environment;
  };

  virtual ~Candidate() = default;
  [[nodiscard]] const Traits& traits() const { return traits_; }

  /// Reports a failure in the outcome. It throws only if the candidate cannot be reached at all.
  [[nodiscard]] virtual Outcome run(const Problem& problem, const Conditions& conditions) = 0;
  /// Runs each problem in a thread of its own, all at once.
  [[nodiscard]] virtual std::vector<Outcome> run_together(const std::vector<Problem>& problems,
                                                          const Conditions& conditions);
  /// Times loss and gradient, or the whole pruned pipeline if the problem has a `range_width`.
  [[nodiscard]] virtual Timing time(const Problem& problem, double seconds);

 protected:
  Traits traits_;
};

/// The options that foreign code is told of: those that differ from their defaults and bear on this op.
[[nodiscard]] Attributes foreign_options(const Problem& problem);
/// The problem with a `grad_loss` of ones, if it is a loss and has none.
[[nodiscard]] Problem with_grad_loss(Problem problem);

/// What the command line says about where candidates run.
struct Placement {
  std::string device = "auto";
  std::string python = "python3";
  std::optional<double> timeout;
};

/// Turns `auto` into "cpu" or "cuda:0". Throws CannotTest if a GPU is called for and none works.
[[nodiscard]] std::string resolve_device(const std::string& asked);

/// The candidate that `spec` names. Foreign code gets a worker process.
[[nodiscard]] std::unique_ptr<Candidate> make_candidate(const std::string& spec, const Placement& placement);
/// The same, always in a new process.
[[nodiscard]] std::unique_ptr<Candidate> make_worker_candidate(const std::string& spec, const Placement& placement);
/// A built-in candidate or a plug-in, in this process.
[[nodiscard]] std::unique_ptr<Candidate> make_local_candidate(const std::string& spec, const std::string& device);

/// True if `spec` names no file, so that a report may select it.
[[nodiscard]] bool is_named_candidate(const std::string& spec);
/// Each SPEC with a description.
[[nodiscard]] std::vector<std::pair<std::string, std::string>> candidate_list();

}  // namespace losscheck
