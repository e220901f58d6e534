#pragma once

#include <string>
#include <vector>

#include "harness/candidates/promises.h"

namespace losscheck {

/// What `--candidate SPEC` names.
struct CandidateSpec {
  enum class Kind {
    built_in,        ///< Part of this program, if it is anything.
    library,         ///< One of `libraries()`.
    numpy_function,  ///< FILE.py:FUNCTION or MODULE:FUNCTION
    torch_function,  ///< The same after `torch:`
    jax_function,    ///< The same after `jax:`
    plugin,          ///< LIBRARY.so
    /// connection:SOCKET,MEMORY is a worker that is running already, at the far end of two inherited descriptors.
    /// That is how `losscheck.assert_correct` has a function judged in its own process.
    connection,
  };
  Kind kind = Kind::built_in;
  std::string text;
  std::string file{};      ///< For a function or a plug-in.
  std::string module{};    ///< For a function, in place of `file`.
  std::string function{};  ///< Empty if the SPEC lacks it.
  int socket = -1;         ///< For a connection, with `memory`. Negative if the SPEC lacks it.
  int memory = -1;

  /// True if it chooses code that is not ours, which no file may do.
  [[nodiscard]] bool names_code() const { return kind != Kind::built_in && kind != Kind::library; }
};
template <>
struct Ids<CandidateSpec::Kind> {
  static constexpr const char* noun = "kind of candidate";
  static constexpr std::array ids{"built_in",     "library", "numpy_function", "torch_function",
                                  "jax_function", "plugin",  "connection"};
};

/// Takes any text. What is wrong with a SPEC shows when its candidate is made.
[[nodiscard]] CandidateSpec parse_candidate(const std::string& text);

/// An installed library, which an adapter of the Python worker calls.
struct Library {
  std::string name;
  std::string description;
  Promises promises{};
  bool needs_gpu = false;  ///< On a CPU it is the same as another.
};
[[nodiscard]] const std::vector<Library>& libraries();

}  // namespace losscheck
