#pragma once

#include <nlohmann/json.hpp>

#include "harness/candidates/candidate.h"

/// What each parameter of a Python function gets. docs/candidates.md has the rules.
namespace losscheck {

struct Parameter {
  std::string name;
  bool required = false;
  bool wants_list = false;  ///< It takes durations as a list, not as an array.
  std::string preset{};     ///< Its default, if that is a number, a truth value or a string.
};

struct Signature {
  std::vector<Parameter> parameters;
  bool takes_any_name = false;  ///< It has `**options`.
  bool takes_upstream = false;  ///< It applies `grad_loss` and the like itself, with no autograd.
};

/// Thrown if the function cannot be given this problem. It says what would help.
struct Mismatch {
  std::string message;
};

/// For each parameter that gets something: {"value": constant}, or {"array": name} with "as_list" or a range of
/// "classes". Arrays that only some functions want are added to `arrays`.
[[nodiscard]] nlohmann::json bind_parameters(const Signature& signature, const Contract& contract,
                                             const Problem& problem, Arrays& arrays);

/// A sentence for each parameter that is never filled.
[[nodiscard]] std::vector<std::string> remarks_on_parameters(const Signature& signature, const Contract& contract);

/// An option's value, with a switch as true or false.
[[nodiscard]] nlohmann::json option_value(const Options& options, const std::string& name);

}  // namespace losscheck
