#pragma once

#include "harness/candidates/placement.h"
#include "harness/candidates/spec.h"
#include "harness/workers/protocol.h"

namespace losscheck {

/// A candidate in another process, which is reused until it crashes or hangs. docs/architecture.md has the protocol.
class WorkerCandidate final : public Candidate {
 public:
  WorkerCandidate(const CandidateSpec& spec, Placement placement);
  ~WorkerCandidate() override;

  Outcome run(const Problem& problem, const Conditions& conditions) override;
  std::vector<Outcome> run_together(const std::vector<Problem>& problems, const Conditions& conditions) override;
  Timing time(const Problem& problem, const Conditions& conditions, double seconds) override;
  [[nodiscard]] std::vector<std::string> notices(const Contract& contract) const override;

 private:
  /// On an exclusive device it first ends the worker that has it, which starts again when it is next called.
  void start();
  [[nodiscard]] nlohmann::json await_greeting();
  void take_traits(const nlohmann::json& greeting);
  [[nodiscard]] Outcome end_failed_worker(Link::Failure failure);
  [[nodiscard]] const Link& link() const { return process_ ? process_->link : *connection_; }
  /// That of the function which the contract is for; null if the worker has no function.
  [[nodiscard]] const Signature* signature_for(const Contract& contract) const;
  /// Throws Link::Failure or Mismatch.
  nlohmann::json ask(const protocol::Request& request);

  Placement placement_;
  bool is_python_;
  std::vector<Signature> signatures_;  ///< One for each of its contracts, or none.
  std::vector<std::string> command_;
  std::string_view attachment_;
  std::unique_ptr<Process> process_;
  std::optional<Link> connection_;
};

/// The other side, for plug-ins and built-in candidates: answers until the link is closed.
void serve_as_worker(const Starter& start);

}  // namespace losscheck
