// The far side of a link, for plug-ins and built-in candidates.
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "harness/workers/protocol.h"
#include "harness/workers/worker.h"

namespace losscheck {
namespace {

using protocol::line_of;

nlohmann::json answer(const Link& link, Candidate& candidate, const protocol::Request& request) {
  const std::vector<Problem>& problems = request.problems;
  if (request.timing_seconds > 0)
    return protocol::write_timing(candidate.time(problems[0], request.conditions, request.timing_seconds));
  const std::vector<Outcome> outcomes = problems.size() == 1
                                            ? std::vector{candidate.run(problems[0], request.conditions)}
                                            : candidate.run_together(problems, request.conditions);
  std::fflush(nullptr);
  return protocol::write_outcomes(link, outcomes);
}

}  // namespace

void serve_as_worker(const Starter& start) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  const Link link{Descriptor(Link::worker_socket), Descriptor(Link::worker_memory)};
  std::unique_ptr<Candidate> candidate;
  try {
    candidate = start();
  } catch (const InputError& error) {
    return link.send(line_of({{"bad_input", error.what()}}));
  } catch (const CannotTest& error) {
    return link.send(line_of({{"cannot_test", error.what()}}));
  }
  const Candidate::Traits& traits = candidate->traits();
  nlohmann::json entries = nlohmann::json::array();
  for (const Contract& contract : traits.contracts)
    entries.push_back({{"contract", protocol::write_contract(contract)}});
  link.send(line_of({{"device", traits.device},
                     {"entries", entries},
                     {"promises", to_string(traits.promises)},
                     {"files", traits.files},
                     {"environment", traits.environment}}));
  try {
    while (true) {
      const nlohmann::json message = nlohmann::json::parse(link.receive(std::nullopt));
      link.send(line_of(answer(link, *candidate, protocol::read_request(link, message))));
    }
  } catch (Link::Failure) {
    return;  // The run is over.
  }
}

}  // namespace losscheck
