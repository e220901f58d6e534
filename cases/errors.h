#pragma once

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

}  // namespace losscheck
