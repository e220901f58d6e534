#pragma once

// The switches of the mutants in one program. LOSSCHECK_MUTANT turns one on, by its number. With LOSSCHECK_MUTANT_LOG
// none is on, and that file gets the number of each that would have changed something.
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace mutants {

enum class State : unsigned char { off, on, watched };

inline std::array<std::atomic<State>, LOSSCHECK_MUTANT_COUNT> states;
inline const char* const log_path = std::getenv("LOSSCHECK_MUTANT_LOG");

inline const bool has_read_environment = [] {
  if (log_path != nullptr) {
    for (std::atomic<State>& state : states) state = State::watched;
  }
  if (const char* number = std::getenv("LOSSCHECK_MUTANT")) states.at(std::atoi(number)) = State::on;
  return true;
}();

[[gnu::noinline]] inline bool is_on_once_logged(int number) {
  if (states[number] == State::on) return true;
  states[number] = State::off;
  std::FILE* log = std::fopen(log_path, "a");
  if (log == nullptr) std::abort();
  std::fprintf(log, "%d\n", number);
  std::fclose(log);
  return false;
}

[[gnu::always_inline]] inline bool is_off(int number) {
  return states[number].load(std::memory_order_relaxed) == State::off;
}

[[gnu::always_inline]] inline bool is_on(int number) { return !is_off(number) && is_on_once_logged(number); }

/// It is constexpr since some of the kernels' functions are. The compiler itself always gets the original.
template <typename Value, typename Other>
[[gnu::always_inline]] constexpr Value choose(int number, Value original, Other mutated) {
  if (__builtin_is_constant_evaluated() || __builtin_expect(is_off(number), true)) return original;
  const auto changed = static_cast<Value>(mutated);
  return changed != original && is_on_once_logged(number) ? changed : original;
}

}  // namespace mutants
