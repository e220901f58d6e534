#pragma once

#include <set>

#include "harness/candidates/buffer.h"

namespace losscheck {

/// A problem in a device's memory, with room for its outputs.
struct StagedCall {
  const Problem& problem;
  const Conditions& conditions;
  Arrays inputs;  ///< As they were arranged for it.
  std::map<std::string, std::shared_ptr<Buffer>> buffers;
  void* stream;

  [[nodiscard]] const Buffer& operator[](const std::string& name) const { return *buffers.at(name); }
};

/// Thrown by a native candidate that answers with an error, or does not handle the problem.
struct Declined {
  Outcome::Kind kind;
  std::string message;
};

/// A candidate that works on raw buffers: our kernels, the specimens and plug-ins.
class NativeCandidate : public Candidate {
 public:
  Outcome run(const Problem& problem, const Conditions& conditions) final;
  Timing time(const Problem& problem, const Conditions& conditions, double seconds) final;

 protected:
  explicit NativeCandidate(std::shared_ptr<const kernels::Device> device);

  /// Throws Declined for what it does not handle. Returns the optional outputs that it can give.
  [[nodiscard]] virtual std::set<std::string> accept(const Problem& problem, const Conditions& conditions) const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes(const StagedCall& call) const = 0;
  /// Queues the work on the call's stream. The call has a buffer named "workspace".
  virtual void compute(const StagedCall& call) = 0;
  /// Looks at a finished call, and throws Declined if the device has flagged its input.
  virtual void inspect(const StagedCall& /*call*/) const {}

  std::shared_ptr<const kernels::Device> device_;
  bool has_status_ = false;  ///< Its calls get a buffer named "status", with an int32 for each sequence.

 private:
  [[nodiscard]] StagedCall stage(const Problem& problem, const Conditions& conditions,
                                 const std::set<std::string>& optional, void* stream) const;
  [[nodiscard]] Outcome attempt(const Problem& problem, const Conditions& conditions);
};

/// Every optional output of the problem's op.
[[nodiscard]] std::set<std::string> optional_outputs(const Problem& problem);

}  // namespace losscheck
