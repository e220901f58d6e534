#pragma once

#include <nlohmann/json_fwd.hpp>

#include "harness/candidates/candidate.h"
#include "harness/candidates/process.h"

namespace losscheck {

/// "connection:SOCKET,MEMORY" is a worker that is running already, at the far end of two inherited descriptors.
/// That is how `losscheck.assert_correct` has a function judged in its own process.
constexpr const char* connection_prefix = "connection:";

/// A candidate in another process, which is reused until it crashes or hangs. docs/architecture.md has the protocol.
class WorkerCandidate final : public Candidate {
 public:
  WorkerCandidate(const std::string& spec, Placement placement, bool is_python);

  Outcome run(const Problem& problem, const Conditions& conditions) override;
  std::vector<Outcome> run_together(const std::vector<Problem>& problems, const Conditions& conditions) override;
  Timing time(const Problem& problem, double seconds) override;

 private:
  void start();
  [[nodiscard]] const Link& link() const { return process_ ? process_->link : *connection_; }
  /// Throws Link::Failure.
  nlohmann::json ask(const std::vector<Problem>& problems, const Conditions& conditions, double timing_seconds);

  Placement placement_;
  std::vector<std::string> command_;
  std::unique_ptr<Process> process_;
  std::optional<Link> connection_;
};

/// The other side, for plug-ins and built-in candidates: answers until the link is closed.
void serve_as_worker(const std::string& spec, const std::string& device);

}  // namespace losscheck
