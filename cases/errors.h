#pragma once

#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace losscheck {

/// Bad input or usage: `verify` exits 2.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The machine lacks something that the run needs: `verify` exits 125.
struct CannotTest : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws an InputError that holds `parts`, one after the other.
template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  std::ostringstream text;
  text.precision(15);
  (text << ... << parts);
  throw InputError(text.str());
}

/// Runs `work`, and puts `place` (a file, a case) in front of any InputError.
template <typename Work>
auto within(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    refuse(place, ": ", error.what());
  }
}

/// Refuses `name`, which is not a known `kind` of thing, and lists the closest of `known`.
[[noreturn]] void refuse_unknown(const std::string& kind, const std::string& name, std::vector<std::string> known);

/// The closest of `known` that `name` could be a slip for: in another case, with other separators, with its words in
/// another order, or with a typing error (none in a short name, two in a long one). Nothing if `name` is one of them.
[[nodiscard]] std::optional<std::string> near_miss(const std::string& name, const std::vector<std::string>& known);

/// `word`, quoted if a shell would not take it as it is.
[[nodiscard]] std::string shell_word(const std::string& word);

/// The words of a name, in lower case. A word ends at anything but a letter or a digit, and before a new capital.
[[nodiscard]] std::vector<std::string> words_of(const std::string& name);

}  // namespace losscheck
