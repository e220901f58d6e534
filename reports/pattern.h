#pragma once

#include <string>
#include <vector>

namespace losscheck {

/// Something that a diagnosis can say of a fault. pattern.cpp gives each its id, its sort and its sentence.
/// A comment beside one says what its details are.
enum class PatternId {
  undiagnosed,

  // A finding that is no wrong value is its own pattern.
  crashes,
  hangs,
  error_on_valid_input,
  out_of_memory,
  misshapen_outputs,
  writes_outside,
  accepts_bad,  ///< The array.
  pruned_loss_disagrees,
  prints,

  // One call has more than one result.
  differs_between_runs,
  intermittent,
  unsteady,
  depends_on_memory,

  // What set the call apart.
  only_with_layout,  ///< The layout.
  only_beside_other_threads,

  // What a problem must have for the fault to show.
  any_input,
  only_after_other_calls,
  depends_on_batch,
  depends_on_padding,
  only_empty_batch,
  only_no_path,
  only_no_frames,
  only_one_frame,
  only_no_symbols,
  only_more_symbols_than_frames,
  only_fewest_frames,
  only_shorter_than_arrays,  ///< The axis.
  only_without_padding,
  only_repeated_label,
  only_label_twice_in_a_row,
  only_first_class_as_label,
  only_last_class_as_label,
  only_high_label,  ///< The lowest that fails.
  only_blank_not_first,
  only_blank_not_last,
  only_few_classes,
  only_masked_class,
  only_nan_input,
  only_shifted_logits,
  only_large_loss,
  only_wide_logits,
  only_equal_logits,
  only_with_option,  ///< The option, and its value if that is a word.
  only_weighted,
  only_zero_weight,
  only_negative_weight,
  only_in_dtype,  ///< The dtype.
  only_uneven_durations,
  only_unsorted_durations,
  only_narrow_band,
  only_uneven_windows,
  from_size,            ///< The axis, the least size that fails, and the one before.
  past_size,            ///< The axis, and a size that passes.
  only_large_together,  ///< Two axes, then their sizes.
  from_elements,        ///< Their number in the first input.
  only_off_multiples,   ///< The axis, and the divisor.
  only_multiples,       ///< The same.
  only_periodic_sizes,  ///< The axis, a size and the period.
  only_exact_size,      ///< The axis, and the size.
  only_large_problems,  ///< Files of format version 1 have it.

  // The outputs are what a usual mistake gives.
  never_written,
  as_if_option_off,         ///< The option.
  as_if_option_on,          ///< The option, and its value if that is a word.
  as_if_other_value,        ///< The option.
  as_if_options_swapped,    ///< The options.
  option_only_in_gradient,  ///< The option.
  option_only_in_loss,      ///< The option.
  clamp_after_weight,
  as_if_reduction,  ///< The reduction.
  as_if_blank,      ///< The class.
  as_if_labels_shifted,
  as_if_no_softmax,
  as_if_softmax,
  as_if_softmax_twice,
  as_if_softmax_over,  ///< The axis.
  as_if_no_logarithm,
  as_if_no_padding,
  as_if_padded_labels,
  as_if_one_fewer,  ///< The axis.
  as_if_no_final_blank,
  as_if_one_end_state,  ///< start or end; blank or label.
  as_if_repeats_merged,
  as_if_targets_moved,  ///< early or late
  as_if_targets_reversed,
  as_if_targets_packed,
  as_if_of_first_sequence,  ///< The input.
  as_if_out_of_order,       ///< The input, or the output.
  as_if_other_length,       ///< The axis.
  as_if_axes_viewed,
  as_if_logits_packed,
  as_if_window_not_offset,
  as_if_durations,  ///< What they are taken for.
  as_if_best_path,
  as_if_skips_repeats,
  as_if_partial_softmax,  ///< What it sums.
  as_if_one_softmax,
  as_if_hat_unshared,
  as_if_other_centre,  ///< The centre.
  repeats_overwritten,
  emission_counted_twice,
  emission_divided_out,
  gradient_for_probabilities,
  probability_for_loss,
  gradient_clipped,
  as_if_other_moves,  ///< The rule.
  as_if_other_base,   ///< The base.
  as_if_labels_wrap,  ///< The modulus.
  as_if_zeros_in_softmax,
  as_if_next_row,
  as_if_divided_by,  ///< The divisor.
  diagonal_jacobian,
  exp_overflows,          ///< The dtype.
  floored_probabilities,  ///< The floor.
  capped_loss,
  loss_overflows,
  as_if_unweighted,
  as_if_unsigned_weights,
  as_if_first_weight,
  weight_on_occupancy_only,
  weight_on_softmax_only,
  no_occupancy_term,
  occupancy_term_added,
  softmax_without_occupancy,
  gradient_for_log_probs,
  gradient_for_logits,
  known_factor,  ///< The quantities that equal it, each after "1/" if its inverse does.
  loss_scale,    ///< The factor.
  constant_factor,
  probability_doubled,  ///< doubled or halved
  constant_offset,
  nan_off_paths,
  nan_from_unreached,
  small_values_dropped,
  only_as_precise_as,  ///< The dtype.
  half_precision_stage,
  only_in_padding,

  // Where the wrong elements lie. For those "from" an index on, the detail is that index.
  only_vector_tail,
  from_sequence,
  from_frame,
  from_position,
  from_class,
  only_blank_gradient,
  only_first_frame,
  only_last_frame,
  only_last_position,

  // What the wrong values are like.
  near_budget,
  zero_loss,
  zero_gradient,
  negative_loss,
  impossible_gradient,
  nonzero_row_sums,
  nan_input_hidden,
  infinite_loss,
  finite_loss,
  unexpected_nan,
  wrong_ranges,
  wrong_gather,

  // Nothing more is known than which outputs are wrong.
  wrong_occupancies,
  wrong_reduced_loss,
  wrong_loss,
  wrong_gradient,
  wrong_loss_right_gradient,
  right_loss_wrong_gradient,
  wrong_loss_and_gradient,
};

enum class PatternSort {
  failure,       ///< There is no answer to look into.
  chance,        ///< The answer is not always the same.
  circumstance,  ///< It takes an unusual way to call.
  trigger,       ///< It takes a certain kind of problem. A finding has its triggers beside its pattern.
  mistake,       ///< The values show what was done wrong.
  symptom,       ///< The values are described, and many mistakes could give them.
  outputs,       ///< Only the wrong outputs are named.
};

struct Pattern {
  PatternId id = PatternId::undiagnosed;
  std::vector<std::string> details{};  ///< Names and numbers, never prose.

  bool operator==(const Pattern&) const = default;
};

/// What files store and match, such as "only_in_padding" or "from_position:1024"; and back.
[[nodiscard]] std::string id_of(const Pattern& pattern);
[[nodiscard]] Pattern parse_pattern(const std::string& id);

[[nodiscard]] PatternSort sort_of(PatternId id);
/// For a person. It may be reworded in any release.
[[nodiscard]] std::string sentence_of(const Pattern& pattern);
/// The triggers and then the pattern. The triggers say "only" if they are `exclusive`: no failure lacks them.
[[nodiscard]] std::string sentence_of(const std::vector<Pattern>& triggers, bool exclusive, const Pattern& pattern);
/// The sentence, made to speak of some failures and not of all.
[[nodiscard]] std::string without_only(const std::string& sentence);
/// The part of a pattern's sentence that comes from the details.
[[nodiscard]] std::string details_of(const Pattern& pattern);

}  // namespace losscheck
