#pragma once

#include <string>
#include <vector>

namespace losscheck {

/// What the problems that one fault spoils have in common. pattern.cpp gives each its id and its sentence.
enum class PatternId {
  undiagnosed,
  // A finding that is no wrong value is its own pattern.
  differs_between_runs,
  crashes,
  hangs,
  error_on_valid_input,
  out_of_memory,
  misshapen_outputs,
  writes_outside,
  accepts_bad,  ///< The detail is the array.
  negative_loss,
  impossible_gradient,
  nonzero_row_sums,
  pruned_loss_disagrees,
  prints,
  // What set the call apart.
  only_with_layout,  ///< The detail is the layout.
  only_beside_other_threads,
  depends_on_batch,
  depends_on_padding,
  depends_on_memory,
  intermittent,
  // Where the wrong elements lie. For those "from" an index on, the detail is that index.
  never_written,
  only_in_padding,
  only_vector_tail,
  from_sequence,
  from_frame,
  from_position,
  from_class,
  // Which sequences are wrong.
  only_no_path,
  only_no_frames,
  only_one_frame,
  only_no_symbols,
  only_more_symbols_than_frames,
  only_masked_class,
  only_repeated_label,
  only_shorter_than_arrays,
  only_large_problems,
  // The outputs are right for another problem.
  as_if_option_off,  ///< The detail is the option.
  as_if_unweighted,
  as_if_no_softmax,
  as_if_softmax,
  as_if_no_padding,
  gradient_for_log_probs,
  gradient_for_logits,
  // What the wrong values are like.
  near_budget,
  zero_loss,
  zero_gradient,
  constant_factor,
  known_factor,  ///< The details are the quantities that equal it, each after "1/" if its inverse does.
  nan_input_hidden,
  infinite_loss,
  unexpected_nan,
  only_as_precise_as,  ///< The detail is the dtype.
  // Nothing more is known than which outputs are wrong.
  wrong_ranges,
  wrong_gather,
  wrong_occupancies,
  wrong_reduced_loss,
  wrong_loss,
  wrong_gradient,
  wrong_loss_right_gradient,
  right_loss_wrong_gradient,
  wrong_loss_and_gradient,
};

struct Pattern {
  PatternId id = PatternId::undiagnosed;
  std::vector<std::string> details{};  ///< Names and numbers, never prose.

  bool operator==(const Pattern&) const = default;
};

/// What files store and match, such as "only_in_padding" or "from_position:1024"; and back.
[[nodiscard]] std::string id_of(const Pattern& pattern);
[[nodiscard]] Pattern parse_pattern(const std::string& id);

/// For a person. It may be reworded in any release.
[[nodiscard]] std::string sentence_of(const Pattern& pattern);
/// The part of that sentence which comes from the details.
[[nodiscard]] std::string details_of(const Pattern& pattern);

}  // namespace losscheck
