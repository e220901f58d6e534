#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cases/ops.h"

/// The names that mean something in a file, or after `--set`.
namespace losscheck {

/// The standard name of an array or a setting, and then the other names that it is read from.
[[nodiscard]] std::vector<std::string> names_of(const std::string& standard);

/// The options, and what says how to read a file: `op`, `layout` and the like.
[[nodiscard]] const std::vector<std::string>& setting_names();
/// The inputs and outputs of all ops, and k2's `boundary`.
[[nodiscard]] const std::vector<std::string>& array_names();
[[nodiscard]] bool is_array_name(const std::string& name);

/// The standard name that `name` is, or is another name for.
[[nodiscard]] std::optional<std::string> standard_name(const std::string& name);
/// The same, but `name` may be a near miss.
[[nodiscard]] std::optional<std::string> likely_name(const std::string& name);
/// True if a known name has that word.
[[nodiscard]] bool is_known_word(const std::string& word);

[[nodiscard]] std::string in_lower_case(std::string text);
/// Takes `CTC` and `RNN-T` too.
[[nodiscard]] Op op_named(const std::string& name);
/// Takes what libraries print too: `torch.float32`, `<class 'numpy.float16'>`, `bf16`.
[[nodiscard]] Dtype dtype_named(const std::string& name);

/// `--set NAME=VALUE`, quoted for a shell if need be.
[[nodiscard]] std::string set_flag(const std::string& name, const std::string& value);

}  // namespace losscheck
