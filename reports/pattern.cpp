#include "reports/pattern.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "cases/errors.h"
#include "cases/options.h"

namespace losscheck {
namespace {

struct Wording {
  PatternId pattern;
  const char* id;
  PatternSort sort;
  const char* sentence;  ///< All the details go in place of {}, and one of them in place of {0}, {1} and so on.
};

using enum PatternSort;

constexpr std::array wordings{
    Wording{PatternId::undiagnosed, "undiagnosed", outputs, "wrong values, for a cause that was not found"},
    Wording{PatternId::crashes, "crashes", failure, "crashes"},
    Wording{PatternId::hangs, "hangs", failure, "hangs"},
    Wording{PatternId::error_on_valid_input, "error_on_valid_input", failure, "an error on valid input"},
    Wording{PatternId::out_of_memory, "out_of_memory", failure, "runs out of memory"},
    Wording{PatternId::misshapen_outputs, "misshapen_outputs", failure, "outputs missing or misshapen"},
    Wording{PatternId::writes_outside, "writes_outside", failure, "writes outside its outputs"},
    Wording{PatternId::accepts_bad, "accepts_bad", failure, "accepts bad {}"},
    Wording{PatternId::pruned_loss_disagrees, "pruned_loss_disagrees", failure,
            "the pruned and the full loss disagree"},
    Wording{PatternId::prints, "prints", failure, "prints to standard output"},
    Wording{PatternId::differs_between_runs, "differs_between_runs", chance, "differs between runs"},
    Wording{PatternId::intermittent, "intermittent", chance, "wrong on some runs only"},
    Wording{PatternId::unsteady, "unsteady", chance, "wrong, and by another amount on each run"},
    Wording{PatternId::depends_on_memory, "depends_on_memory", chance, "depends on what the memory held before"},
    Wording{PatternId::only_with_layout, "only_with_layout", circumstance, "only with {}"},
    Wording{PatternId::only_beside_other_threads, "only_beside_other_threads", circumstance,
            "only beside other threads or on a side stream"},
    Wording{PatternId::any_input, "any_input", trigger, ""},
    Wording{PatternId::only_after_other_calls, "only_after_other_calls", trigger,
            "only after other calls, which leave some state behind"},
    Wording{PatternId::depends_on_batch, "depends_on_batch", trigger, "depends on the rest of the batch"},
    Wording{PatternId::depends_on_padding, "depends_on_padding", trigger, "depends on what the padding holds"},
    Wording{PatternId::only_empty_batch, "only_empty_batch", trigger, "only with an empty batch"},
    Wording{PatternId::only_no_path, "only_no_path", trigger, "only sequences with no path"},
    Wording{PatternId::only_no_frames, "only_no_frames", trigger, "only sequences with no frames"},
    Wording{PatternId::only_one_frame, "only_one_frame", trigger, "only sequences with one frame"},
    Wording{PatternId::only_no_symbols, "only_no_symbols", trigger, "only sequences with no symbols (an empty target)"},
    Wording{PatternId::only_more_symbols_than_frames, "only_more_symbols_than_frames", trigger,
            "only sequences with more symbols than frames"},
    Wording{PatternId::only_fewest_frames, "only_fewest_frames", trigger,
            "only sequences with just enough frames for their target"},
    Wording{PatternId::only_shorter_than_arrays, "only_shorter_than_arrays", trigger,
            "only sequences that are shorter than their arrays (padded {})"},
    Wording{PatternId::only_without_padding, "only_without_padding", trigger, "only sequences that fill their arrays"},
    Wording{PatternId::only_repeated_label, "only_repeated_label", trigger, "only sequences with a repeated label"},
    Wording{PatternId::only_label_twice_in_a_row, "only_label_twice_in_a_row", trigger,
            "only sequences with a repeated label, twice in a row"},
    Wording{PatternId::only_first_class_as_label, "only_first_class_as_label", trigger, "only with class 0 as a label"},
    Wording{PatternId::only_last_class_as_label, "only_last_class_as_label", trigger,
            "only with the last class as a label"},
    Wording{PatternId::only_high_label, "only_high_label", trigger, "only with a label of {} or more"},
    Wording{PatternId::only_blank_not_first, "only_blank_not_first", trigger, "only with a blank that is not class 0"},
    Wording{PatternId::only_blank_not_last, "only_blank_not_last", trigger,
            "only with a blank that is not the last class"},
    Wording{PatternId::only_few_classes, "only_few_classes", trigger, "only with one or two classes"},
    Wording{PatternId::only_masked_class, "only_masked_class", trigger, "only sequences with a masked class"},
    Wording{PatternId::only_nan_input, "only_nan_input", trigger, "only with NaN or +inf among the inputs"},
    Wording{PatternId::only_shifted_logits, "only_shifted_logits", trigger, "only with logits far from 0"},
    Wording{PatternId::only_large_loss, "only_large_loss", trigger, "only sequences with a large loss"},
    Wording{PatternId::only_wide_logits, "only_wide_logits", trigger, "only with logits that lie far apart"},
    Wording{PatternId::only_equal_logits, "only_equal_logits", trigger, "only with logits that are equal"},
    Wording{PatternId::only_with_option, "only_with_option", trigger, "only with {}"},
    Wording{PatternId::only_weighted, "only_weighted", trigger, "only with a grad_loss other than 1"},
    Wording{PatternId::only_zero_weight, "only_zero_weight", trigger, "only with a grad_loss of 0"},
    Wording{PatternId::only_negative_weight, "only_negative_weight", trigger, "only with a negative grad_loss"},
    Wording{PatternId::only_in_dtype, "only_in_dtype", trigger, "only in {}"},
    Wording{PatternId::only_uneven_durations, "only_uneven_durations", trigger,
            "only with durations other than 0, 1, 2 and so on"},
    Wording{PatternId::only_unsorted_durations, "only_unsorted_durations", trigger,
            "only with durations that are not in ascending order"},
    Wording{PatternId::only_narrow_band, "only_narrow_band", trigger,
            "only with a band that is narrower than the lattice"},
    Wording{PatternId::only_uneven_windows, "only_uneven_windows", trigger, "only with windows that climb unevenly"},
    Wording{PatternId::from_size, "from_size", trigger, "only from {1} {0} on ({2} pass)"},
    Wording{PatternId::past_size, "past_size", trigger, "only past {1} {0}"},
    Wording{PatternId::only_large_together, "only_large_together", trigger,
            "only when {0} and {1} are large together, as at {2} by {3}"},
    Wording{PatternId::from_elements, "from_elements", trigger,
            "only large problems, whatever the axis: from about {} elements on"},
    Wording{PatternId::only_off_multiples, "only_off_multiples", trigger,
            "only when the number of {0} is no multiple of {1}"},
    Wording{PatternId::only_multiples, "only_multiples", trigger, "only when the number of {0} is a multiple of {1}"},
    Wording{PatternId::only_periodic_sizes, "only_periodic_sizes", trigger, "only at {1} {0}, and at every {2} more"},
    Wording{PatternId::only_exact_size, "only_exact_size", trigger, "only at {1} {0}, not at one more or fewer"},
    Wording{PatternId::only_large_problems, "only_large_problems", trigger, "only large problems"},
    Wording{PatternId::never_written, "never_written", mistake, "never written"},
    Wording{PatternId::as_if_option_off, "as_if_option_off", mistake, "as if {} were off"},
    Wording{PatternId::as_if_option_on, "as_if_option_on", mistake, "as if {} were on"},
    Wording{PatternId::as_if_other_value, "as_if_other_value", mistake, "as if {} had another value"},
    Wording{PatternId::as_if_options_swapped, "as_if_options_swapped", mistake, "as if {0} and {1} were swapped"},
    Wording{PatternId::option_only_in_gradient, "option_only_in_gradient", mistake,
            "{} acts on the gradient, and not on the loss"},
    Wording{PatternId::option_only_in_loss, "option_only_in_loss", mistake,
            "{} acts on the loss, and not on the gradient"},
    Wording{PatternId::clamp_after_weight, "clamp_after_weight", mistake,
            "clamp is applied after grad_loss, not before"},
    Wording{PatternId::as_if_reduction, "as_if_reduction", mistake, "as if the reduction were {}"},
    Wording{PatternId::as_if_blank, "as_if_blank", mistake, "as if the blank were {}"},
    Wording{PatternId::as_if_labels_shifted, "as_if_labels_shifted", mistake, "as if each label were off by one class"},
    Wording{PatternId::as_if_no_softmax, "as_if_no_softmax", mistake,
            "as if the logits were log-probabilities: no softmax is applied"},
    Wording{PatternId::as_if_softmax, "as_if_softmax", mistake, "as if a softmax were applied to the log-scores"},
    Wording{PatternId::as_if_softmax_twice, "as_if_softmax_twice", mistake, "as if the softmax were applied twice"},
    Wording{PatternId::as_if_softmax_over, "as_if_softmax_over", mistake,
            "as if the softmax were taken over the {}, not the classes"},
    Wording{PatternId::as_if_no_logarithm, "as_if_no_logarithm", mistake,
            "as if probabilities were taken for log-probabilities"},
    Wording{PatternId::as_if_no_padding, "as_if_no_padding", mistake, "as if the padded frames were real"},
    Wording{PatternId::as_if_padded_labels, "as_if_padded_labels", mistake, "as if the padded labels were real"},
    Wording{PatternId::as_if_one_fewer, "as_if_one_fewer", mistake, "as if the last of the {} were left out"},
    Wording{PatternId::as_if_no_final_blank, "as_if_no_final_blank", mistake,
            "as if the final blank's score were left out"},
    Wording{PatternId::as_if_one_end_state, "as_if_one_end_state", mistake, "as if a path could {0} only in a {1}"},
    Wording{PatternId::as_if_repeats_merged, "as_if_repeats_merged", mistake,
            "as if equal neighbours in the target were merged into one label"},
    Wording{PatternId::as_if_targets_moved, "as_if_targets_moved", mistake,
            "as if the targets were read one position {}"},
    Wording{PatternId::as_if_targets_reversed, "as_if_targets_reversed", mistake,
            "as if the targets were in reverse order"},
    Wording{PatternId::as_if_targets_packed, "as_if_targets_packed", mistake,
            "as if the padded targets were read with less padding, or as concatenated"},
    Wording{PatternId::as_if_of_first_sequence, "as_if_of_first_sequence", mistake,
            "as if every sequence had the {} of the first"},
    Wording{PatternId::as_if_out_of_order, "as_if_out_of_order", mistake,
            "as if the {} were in another order than the batch"},
    Wording{PatternId::as_if_other_length, "as_if_other_length", mistake,
            "as if the sequences had another number of {}"},
    Wording{PatternId::as_if_axes_viewed, "as_if_axes_viewed", mistake,
            "as if two axes of the logits were swapped by a view or reshape, not a transpose"},
    Wording{PatternId::as_if_logits_packed, "as_if_logits_packed", mistake,
            "as if the padded logits were read with each sequence's own lengths as strides"},
    Wording{PatternId::as_if_window_not_offset, "as_if_window_not_offset", mistake,
            "as if each window's labels were the first of the target, whatever its start"},
    Wording{PatternId::as_if_durations, "as_if_durations", mistake, "as if the durations were {}"},
    Wording{PatternId::as_if_best_path, "as_if_best_path", mistake,
            "as if only the best path counted: a maximum in place of a log-sum"},
    Wording{PatternId::as_if_skips_repeats, "as_if_skips_repeats", mistake,
            "as if a repeated label needed no blank between its two"},
    Wording{PatternId::as_if_partial_softmax, "as_if_partial_softmax", mistake, "as if the softmax summed only {}"},
    Wording{PatternId::as_if_one_softmax, "as_if_one_softmax", mistake,
            "as if one softmax covered the classes and the durations"},
    Wording{PatternId::as_if_hat_unshared, "as_if_hat_unshared", mistake,
            "as if under hat the labels shared all the probability, not what the blank leaves"},
    Wording{PatternId::as_if_other_centre, "as_if_other_centre", mistake, "as if the delay penalty were centred on {}"},
    Wording{PatternId::repeats_overwritten, "repeats_overwritten", mistake,
            "a repeated label's occupancies overwrite each other, and do not add up"},
    Wording{PatternId::emission_counted_twice, "emission_counted_twice", mistake,
            "alpha times beta counts the emission twice, and is not divided by it"},
    Wording{PatternId::emission_divided_out, "emission_divided_out", mistake,
            "the occupancies are divided by the probability once too often"},
    Wording{PatternId::gradient_for_probabilities, "gradient_for_probabilities", mistake,
            "this is the gradient for the probabilities, not the logits"},
    Wording{PatternId::probability_for_loss, "probability_for_loss", mistake,
            "this is the probability, not its negative logarithm"},
    Wording{PatternId::gradient_clipped, "gradient_clipped", mistake, "the gradient is clipped"},
    Wording{PatternId::as_if_other_moves, "as_if_other_moves", mistake, "as if {}"},
    Wording{PatternId::as_if_other_base, "as_if_other_base", mistake, "as if the scores were logarithms to base {}"},
    Wording{PatternId::as_if_labels_wrap, "as_if_labels_wrap", mistake, "as if each label were taken modulo {}"},
    Wording{PatternId::as_if_zeros_in_softmax, "as_if_zeros_in_softmax", mistake,
            "as if the softmax took in logits of 0 past the last class"},
    Wording{PatternId::as_if_next_row, "as_if_next_row", mistake,
            "as if each label were scored in the row after its own"},
    Wording{PatternId::as_if_divided_by, "as_if_divided_by", mistake, "as if the losses were summed and divided by {}"},
    Wording{PatternId::diagonal_jacobian, "diagonal_jacobian", mistake,
            "the softmax's backward pass has only the diagonal of its Jacobian"},
    Wording{PatternId::exp_overflows, "exp_overflows", mistake,
            "the loss is NaN just where exp of a logit overflows {}, as when the maximum is not subtracted"},
    Wording{PatternId::floored_probabilities, "floored_probabilities", mistake,
            "as if the probabilities had a floor of {}"},
    Wording{PatternId::capped_loss, "capped_loss", mistake, "the loss is capped, as by a finite stand-in for -inf"},
    Wording{PatternId::loss_overflows, "loss_overflows", mistake,
            "an infinite loss: the true one is above 65,504, the largest float16"},
    Wording{PatternId::as_if_unweighted, "as_if_unweighted", mistake, "as if grad_loss were 1"},
    Wording{PatternId::as_if_unsigned_weights, "as_if_unsigned_weights", mistake, "as if grad_loss had no sign"},
    Wording{PatternId::as_if_first_weight, "as_if_first_weight", mistake,
            "as if every sequence had the grad_loss of the first"},
    Wording{PatternId::weight_on_occupancy_only, "weight_on_occupancy_only", mistake,
            "grad_loss scales the occupancy term, but not the softmax term"},
    Wording{PatternId::weight_on_softmax_only, "weight_on_softmax_only", mistake,
            "grad_loss scales the softmax term, but not the occupancy term"},
    Wording{PatternId::no_occupancy_term, "no_occupancy_term", mistake,
            "the gradient has its softmax term, and lacks the occupancies"},
    Wording{PatternId::occupancy_term_added, "occupancy_term_added", mistake,
            "the occupancies are added to the softmax term, not subtracted"},
    Wording{PatternId::softmax_without_occupancy, "softmax_without_occupancy", mistake,
            "the softmax term is not multiplied by its node's occupancy"},
    Wording{PatternId::gradient_for_log_probs, "gradient_for_log_probs", mistake,
            "off by exactly the softmax: this is the gradient for log-probabilities, not logits"},
    Wording{PatternId::gradient_for_logits, "gradient_for_logits", mistake,
            "off by exactly the softmax: this is the gradient for logits, not log-probabilities"},
    Wording{PatternId::known_factor, "known_factor", mistake, "off by a constant factor, equal to {}"},
    Wording{PatternId::loss_scale, "loss_scale", mistake, "off by a constant factor of {}, as by a loss scale"},
    Wording{PatternId::constant_factor, "constant_factor", mistake, "off by a constant factor"},
    Wording{PatternId::probability_doubled, "probability_doubled", mistake,
            "the loss is off by ln 2, as if the total probability were {}"},
    Wording{PatternId::constant_offset, "constant_offset", mistake, "the loss is off by a constant"},
    Wording{PatternId::nan_off_paths, "nan_off_paths", mistake, "NaN where no path goes, and nowhere else"},
    Wording{PatternId::nan_from_unreached, "nan_from_unreached", mistake,
            "NaN that starts at nodes which no path reaches"},
    Wording{PatternId::small_values_dropped, "small_values_dropped", mistake,
            "small elements of the gradient come out as 0, as under a cut-off"},
    Wording{PatternId::only_as_precise_as, "only_as_precise_as", mistake, "only as precise as {}"},
    Wording{PatternId::half_precision_stage, "half_precision_stage", mistake,
            "rounding errors as large as half precision or TF32 gives in one stage"},
    Wording{PatternId::only_in_padding, "only_in_padding", mistake, "only in padding"},
    Wording{PatternId::only_vector_tail, "only_vector_tail", symptom, "only the classes after the last multiple of 4"},
    Wording{PatternId::from_sequence, "from_sequence", symptom, "only sequences from {} on"},
    Wording{PatternId::from_frame, "from_frame", symptom, "only frames from {} on"},
    Wording{PatternId::from_position, "from_position", symptom, "only positions from {} on"},
    Wording{PatternId::from_class, "from_class", symptom, "only classes from {} on"},
    Wording{PatternId::only_blank_gradient, "only_blank_gradient", symptom, "only the blank's gradient is wrong"},
    Wording{PatternId::only_first_frame, "only_first_frame", symptom, "only the first frame's gradient is wrong"},
    Wording{PatternId::only_last_frame, "only_last_frame", symptom, "only the last frame's gradient is wrong"},
    Wording{PatternId::only_last_position, "only_last_position", symptom,
            "only the gradient after the last symbol is wrong"},
    Wording{PatternId::near_budget, "near_budget", symptom,
            "a few times the budget: coarser rounding, or an approximation"},
    Wording{PatternId::zero_loss, "zero_loss", symptom, "the loss is 0"},
    Wording{PatternId::zero_gradient, "zero_gradient", symptom, "the gradient is 0"},
    Wording{PatternId::negative_loss, "negative_loss", symptom, "a negative loss, which is impossible"},
    Wording{PatternId::impossible_gradient, "impossible_gradient", symptom, "a gradient larger than any can be"},
    Wording{PatternId::nonzero_row_sums, "nonzero_row_sums", symptom, "gradient rows do not sum to zero"},
    Wording{PatternId::nan_input_hidden, "nan_input_hidden", symptom, "a NaN or +inf input does not make the loss NaN"},
    Wording{PatternId::infinite_loss, "infinite_loss", symptom, "an infinite loss where a path exists"},
    Wording{PatternId::finite_loss, "finite_loss", symptom, "a finite loss where +inf is due"},
    Wording{PatternId::unexpected_nan, "unexpected_nan", symptom, "NaN where the answer is a number"},
    Wording{PatternId::wrong_ranges, "wrong_ranges", symptom, "no choice of near-best starts gives these ranges"},
    Wording{PatternId::wrong_gather, "wrong_gather", symptom, "the gather is wrong"},
    Wording{PatternId::wrong_occupancies, "wrong_occupancies", outputs, "only the occupancies are wrong"},
    Wording{PatternId::wrong_reduced_loss, "wrong_reduced_loss", outputs, "the reduced loss is wrong"},
    Wording{PatternId::wrong_loss, "wrong_loss", outputs, "the loss is wrong"},
    Wording{PatternId::wrong_gradient, "wrong_gradient", outputs, "the gradient is wrong"},
    Wording{PatternId::wrong_loss_right_gradient, "wrong_loss_right_gradient", outputs,
            "the loss is wrong, the gradient right"},
    Wording{PatternId::right_loss_wrong_gradient, "right_loss_wrong_gradient", outputs,
            "the loss is right, the gradient wrong"},
    Wording{PatternId::wrong_loss_and_gradient, "wrong_loss_and_gradient", outputs, "loss and gradient are wrong"},
};

constexpr bool is_in_order() {
  for (std::size_t i = 0; i < wordings.size(); ++i) {
    if (static_cast<std::size_t>(wordings[i].pattern) != i) return false;
  }
  return true;
}
static_assert(is_in_order());

const Wording& wording_of(PatternId pattern) { return wordings.at(static_cast<std::size_t>(pattern)); }

std::string words_for(const std::string& detail) {
  static const std::map<std::string, std::string> phrases{
      {"time_major", "time-major strides"},
      {"strided", "every array a slice of a larger one"},
      {"unaligned", "unaligned arrays"},
      {"wide_indices", "int64 targets and lengths"},
      {"host_indices", "targets and lengths on the host"},
      {"far_indices", "targets and lengths on another device"},
      {"expanded_weights", "the upstream gradient of a sum: one number, expanded with a stride of 0"},
      {"strided_inputs", "strided inputs and contiguous outputs"},
      {"strided_outputs", "contiguous inputs and strided outputs"},
      {"indices", "their own indices: 0, 1, 2 and so on"},
      {"reversed", "in reverse order"},
      {"longer", "each one frame longer"},
      {"shorter", "each one frame shorter"},
      {"first_classes", "the first classes"},
      {"other_classes", "the classes other than the blank"},
      {"padded_middle", "the middle of the padded frames"},
      {"half_length", "half the number of frames, not the middle frame"},
      {"whole_middle", "a middle frame that is rounded down"},
      {"first_frame", "the first frame"},
      {"no_stay", "a label could not last for more than one frame"},
      {"no_skip", "a blank were needed between any two labels"},
      {"any_skip", "a path could skip from one blank to the next, over a label"},
      {"overshoot", "the last blank could pass the last frame"},
      {"symbol_ends", "a symbol could end the sequence, with no last blank"},
      {"feasible_sequences", "the number of sequences that have a path"},
      {"in_place", "the gradient written over the logits"},
      {"target_length", "the target length"},
      {"batch_size", "the batch size"},
      {"input_length", "the number of frames"},
      {"path_length", "the number of frames and symbols"},
      {"batch_size*target_length", "(the batch size times the target length)"},
      {"batch_size*input_length", "(the batch size times the number of frames)"},
      {"all_symbols", "the batch's number of symbols"},
      {"all_frames", "the batch's number of frames"},
      {"padded_symbols", "the padded target length"},
      {"padded_frames", "the padded number of frames"},
      {"class_count", "the number of classes"},
      {"ln2", "ln 2"},
      {"ln10", "ln 10"},
      {"first_class", "class 0"},
      {"last_class", "the last class"},
      {"class_before", "the class before it"},
      {"class_after", "the class after it"},
      {"normalize=0", "normalize = 0"},
      {"width", "positions in a window"},
  };
  if (detail.starts_with("1/"))
    return detail.ends_with("+1") ? "1 / (" + words_for(detail.substr(2)) + ")" : "1 / " + words_for(detail.substr(2));
  if (phrases.contains(detail)) return phrases.at(detail);
  if (detail.ends_with("+1")) return words_for(detail.substr(0, detail.size() - 2)) + " plus 1";
  const Scalar value = parse_scalar(detail);
  if (const auto* number = std::get_if<Index>(&value)) return fmt::format("{}", fmt::group_digits(*number));
  return detail;
}

}  // namespace

std::string id_of(const Pattern& pattern) {
  const char* name = wording_of(pattern.id).id;
  return pattern.details.empty() ? name : fmt::format("{}:{}", name, fmt::join(pattern.details, ","));
}

Pattern parse_pattern(const std::string& id) {
  std::istringstream parts(id);
  std::string name;
  std::getline(parts, name, ':');
  std::vector<std::string> known;
  for (const Wording& wording : wordings) {
    known.emplace_back(wording.id);
    if (name != wording.id) continue;
    Pattern pattern{wording.pattern};
    for (std::string detail; std::getline(parts, detail, ',');) pattern.details.push_back(detail);
    return pattern;
  }
  refuse_unknown("pattern_id", name, known);
}

std::string details_of(const Pattern& pattern) {
  std::vector<std::string> phrases(pattern.details.size());
  std::ranges::transform(pattern.details, phrases.begin(), words_for);
  return fmt::format("{}", fmt::join(phrases, " or "));
}

PatternSort sort_of(PatternId id) { return wording_of(id).sort; }

std::string sentence_of(const Pattern& pattern) {
  const std::string sentence = wording_of(pattern.id).sentence;
  if (pattern == Pattern{PatternId::as_if_option_off, {"rnnt_type"}}) return "as if rnnt_type were regular";
  if (sentence.find("{0}") == std::string::npos) {
    if (pattern.details.empty() && sentence.ends_with("{})")) return sentence.substr(0, sentence.rfind(" ("));
    return fmt::format(fmt::runtime(sentence), details_of(pattern));
  }
  std::array<std::string, 4> phrases;
  for (std::size_t i = 0; i < std::min(phrases.size(), pattern.details.size()); ++i)
    phrases[i] = words_for(pattern.details[i]);
  return fmt::format(fmt::runtime(sentence), phrases[0], phrases[1], phrases[2], phrases[3]);
}

std::string without_only(const std::string& sentence) {
  const std::string only = "only ";
  const bool is_a_limit = sentence.starts_with(only) && !sentence.starts_with("only as ");
  return is_a_limit ? sentence.substr(only.size()) : sentence;
}

std::string sentence_of(const std::vector<Pattern>& triggers, bool exclusive, const Pattern& pattern) {
  std::string condition;
  for (const Pattern& trigger : triggers) {
    if (trigger.id == PatternId::any_input) continue;
    const std::string phrase =
        exclusive && condition.empty() ? sentence_of(trigger) : without_only(sentence_of(trigger));
    if (!condition.empty()) condition += phrase.starts_with("depends") ? ", and it " : " and ";
    condition += phrase;
  }
  if (condition.empty()) return sentence_of(pattern);
  return pattern.id == PatternId::undiagnosed ? condition : condition + "; " + sentence_of(pattern);
}

}  // namespace losscheck
