#pragma once

#include "harness/workers/parameters.h"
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

/// For a worker that is `verify` itself, and arranges the arrays on its own.
[[nodiscard]] nlohmann::json write_request(const Link& link, const Request& request);
/// For the Python worker. `signature` is null for an adapter that takes the arrays by our names. Throws Mismatch.
[[nodiscard]] nlohmann::json write_python_request(const Link& link, const Request& request, const Signature* signature);
[[nodiscard]] Request read_request(const Link& link, const nlohmann::json& message);

[[nodiscard]] nlohmann::json write_outcomes(const Link& link, const std::vector<Outcome>& outcomes);
[[nodiscard]] std::vector<Outcome> read_outcomes(const Link& link, const nlohmann::json& message);

[[nodiscard]] nlohmann::json write_contract(const Contract& contract);
[[nodiscard]] Contract read_contract(const nlohmann::json& message);
[[nodiscard]] Signature read_signature(const nlohmann::json& message);

[[nodiscard]] nlohmann::json write_timing(const Timing& timing);
[[nodiscard]] Timing read_timing(const nlohmann::json& message);

}  // namespace losscheck::protocol
