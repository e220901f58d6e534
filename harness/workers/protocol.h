#pragma once

#include <nlohmann/json_fwd.hpp>

#include "harness/candidates/candidate.h"
#include "harness/workers/process.h"

/// The messages between `verify` and a worker. docs/architecture.md describes them. Each is one line of JSON, which
/// says where in the link's shared memory its arrays lie. Those that read may throw Link::Failure.
namespace losscheck::protocol {

struct Request {
  std::vector<Problem> problems;
  Conditions conditions;
  double timing_seconds = 0;  ///< If it is above 0, the first problem is to be timed for so long, and not judged.
};

[[nodiscard]] std::string line_of(const nlohmann::json& message);

[[nodiscard]] nlohmann::json write_request(const Link& link, const Request& request);
[[nodiscard]] Request read_request(const Link& link, const nlohmann::json& message);

[[nodiscard]] nlohmann::json write_outcomes(const Link& link, const std::vector<Outcome>& outcomes);
[[nodiscard]] std::vector<Outcome> read_outcomes(const Link& link, const nlohmann::json& message);

[[nodiscard]] nlohmann::json write_timing(const Timing& timing);
[[nodiscard]] Timing read_timing(const nlohmann::json& message);

}  // namespace losscheck::protocol
