#pragma once

#include "harness/checks/trial.h"

namespace losscheck {

struct Check {
  std::string name;
  std::string description;
  /// Throws Diverged. Returns false if it found nothing to try on this problem and candidate.
  bool (*run)(Trial& trial);
  double largest_cost;  ///< Past this it runs only when it is asked for by name.
  bool only_built_in;   ///< Likewise for other people's code.
};

/// In the order in which they run.
[[nodiscard]] const std::vector<Check>& all_checks();
[[nodiscard]] const Check& find_check(const std::string& name);

bool check_accuracy(Trial& trial);
bool check_invariants(Trial& trial);
bool check_repeatability(Trial& trial);
bool check_batch(Trial& trial);
bool check_memory(Trial& trial);
bool check_padding(Trial& trial);
bool check_layout(Trial& trial);
bool check_concurrency(Trial& trial);
bool check_bad_input(Trial& trial);
bool check_pipeline(Trial& trial);

/// Variants that several checks use.
[[nodiscard]] Subject& reversed_batch(Subject& subject);
/// The same shapes with other lengths.
[[nodiscard]] Subject& other_lengths(Subject& subject);

}  // namespace losscheck
