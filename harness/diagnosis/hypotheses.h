#pragma once

#include <optional>

#include "harness/diagnosis/inspection.h"

/// Each hypothesis tests one explanation of a wrong loss on the numbers, and gives nothing if it does not hold.
/// diagnosis.cpp has the order in which they are tried.
namespace losscheck::hypotheses {

/// A pattern, with this problem's particulars.
struct Match {
  Pattern pattern;
  std::string evidence{};
};
using Guess = std::optional<Match>;

[[nodiscard]] inline Match match(PatternId id, std::string evidence = "") { return {{id}, std::move(evidence)}; }

// Where the wrong elements lie: hypotheses_of_place.cpp.
Guess only_padding(const Inspection& seen);
Guess nan_off_paths(const Inspection& seen);
Guess past_boundary(const Inspection& seen);
Guess one_slice(const Inspection& seen);

// An option was mishandled: hypotheses_of_options.cpp.
Guess option_off(const Inspection& seen);
Guess option_half_applied(const Inspection& seen);
Guess option_on(const Inspection& seen);
Guess options_swapped(const Inspection& seen);
Guess option_with_other_value(const Inspection& seen);
Guess other_clamp(const Inspection& seen);

// Another problem was solved: hypotheses_of_problem.cpp.
Guess other_blank(const Inspection& seen);
Guess shifted_labels(const Inspection& seen);
Guess other_lengths(const Inspection& seen);
Guess softmax_left_out(const Inspection& seen);
Guess other_softmax(const Inspection& seen);
Guess other_ends(const Inspection& seen);
Guess floored(const Inspection& seen);

// The inputs were misread: hypotheses_of_reading.cpp.
Guess misread_targets(const Inspection& seen);
Guess mixed_up_sequences(const Inspection& seen);
Guess any_other_length(const Inspection& seen);
Guess misread_logits(const Inspection& seen);
Guess misread_durations(const Inspection& seen);

// The lattice or its scores follow another rule: hypotheses_of_lattice.cpp.
Guess best_path(const Inspection& seen);
Guess skipped_repeats(const Inspection& seen);
Guess overwritten_repeats(const Inspection& seen);
Guess partial_softmax(const Inspection& seen);
Guess other_shares(const Inspection& seen);
Guess window_not_offset(const Inspection& seen);
Guess other_centre(const Inspection& seen);
Guess other_scores(const Inspection& seen);

// Paths may make other moves: hypotheses_of_moves.cpp.
Guess other_moves(const Inspection& seen);

// The right terms were weighed wrongly: hypotheses_of_scale.cpp.
Guess other_reduction(const Inspection& seen);
Guess other_weights(const Inspection& seen);
Guess gradient_terms(const Inspection& seen);
Guess named_factor(const Inspection& seen);
Guess constant_factor(const Inspection& seen);
Guess constant_offset(const Inspection& seen);

// What the wrong values are like: hypotheses_of_value.cpp.
Guess overflowed(const Inspection& seen);
Guess capped(const Inspection& seen);
Guess zero_loss(const Inspection& seen);
Guess negative(const Inspection& seen);
Guess not_finite(const Inspection& seen);
Guess zero_gradient(const Inspection& seen);
Guess cut_off(const Inspection& seen);
Guess clipped(const Inspection& seen);
Guess exp_overflows(const Inspection& seen);
Guess probability(const Inspection& seen);

// They are rounded too coarsely: hypotheses_of_precision.cpp.
Guess marginal(const Inspection& seen);
Guess rounded_outputs(const Inspection& seen);
Guess rounded_losses(const Inspection& seen);
Guess rounded_inputs(const Inspection& seen);
Guess rounded_stage(const Inspection& seen);

}  // namespace losscheck::hypotheses
