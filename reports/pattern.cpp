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
  const char* sentence;  ///< The details go in place of {}.
};

constexpr std::array wordings{
    Wording{PatternId::undiagnosed, "undiagnosed", "wrong values, for a cause that was not found"},
    Wording{PatternId::differs_between_runs, "differs_between_runs", "differs between runs"},
    Wording{PatternId::crashes, "crashes", "crashes"},
    Wording{PatternId::hangs, "hangs", "hangs"},
    Wording{PatternId::error_on_valid_input, "error_on_valid_input", "an error on valid input"},
    Wording{PatternId::out_of_memory, "out_of_memory", "runs out of memory"},
    Wording{PatternId::misshapen_outputs, "misshapen_outputs", "outputs missing or misshapen"},
    Wording{PatternId::writes_outside, "writes_outside", "writes outside its outputs"},
    Wording{PatternId::accepts_bad, "accepts_bad", "accepts bad {}"},
    Wording{PatternId::negative_loss, "negative_loss", "a negative loss"},
    Wording{PatternId::impossible_gradient, "impossible_gradient", "a gradient larger than any can be"},
    Wording{PatternId::nonzero_row_sums, "nonzero_row_sums", "gradient rows do not sum to zero"},
    Wording{PatternId::pruned_loss_disagrees, "pruned_loss_disagrees", "the pruned and the full loss disagree"},
    Wording{PatternId::prints, "prints", "prints to standard output"},
    Wording{PatternId::only_with_layout, "only_with_layout", "only with {}"},
    Wording{PatternId::only_beside_other_threads, "only_beside_other_threads",
            "only beside other threads or on a side stream"},
    Wording{PatternId::depends_on_batch, "depends_on_batch", "depends on the rest of the batch"},
    Wording{PatternId::depends_on_padding, "depends_on_padding", "depends on what the padding holds"},
    Wording{PatternId::depends_on_memory, "depends_on_memory", "depends on what the memory held before"},
    Wording{PatternId::intermittent, "intermittent", "wrong on some runs only"},
    Wording{PatternId::never_written, "never_written", "never written"},
    Wording{PatternId::only_in_padding, "only_in_padding", "only in padding"},
    Wording{PatternId::only_vector_tail, "only_vector_tail", "only the classes after the last multiple of 4"},
    Wording{PatternId::from_sequence, "from_sequence", "only sequences from {} on"},
    Wording{PatternId::from_frame, "from_frame", "only frames from {} on"},
    Wording{PatternId::from_position, "from_position", "only positions from {} on"},
    Wording{PatternId::from_class, "from_class", "only classes from {} on"},
    Wording{PatternId::only_no_path, "only_no_path", "only sequences with no path"},
    Wording{PatternId::only_no_frames, "only_no_frames", "only sequences with no frames"},
    Wording{PatternId::only_one_frame, "only_one_frame", "only sequences with one frame"},
    Wording{PatternId::only_no_symbols, "only_no_symbols", "only sequences with no symbols"},
    Wording{PatternId::only_more_symbols_than_frames, "only_more_symbols_than_frames",
            "only sequences with more symbols than frames"},
    Wording{PatternId::only_masked_class, "only_masked_class", "only sequences with a masked class"},
    Wording{PatternId::only_repeated_label, "only_repeated_label", "only sequences with a repeated label"},
    Wording{PatternId::only_shorter_than_arrays, "only_shorter_than_arrays",
            "only sequences that are shorter than their arrays"},
    Wording{PatternId::only_large_problems, "only_large_problems", "only large problems"},
    Wording{PatternId::as_if_option_off, "as_if_option_off", "as if {} were off"},
    Wording{PatternId::as_if_unweighted, "as_if_unweighted", "as if grad_loss were 1"},
    Wording{PatternId::as_if_no_softmax, "as_if_no_softmax",
            "as if the logits were log-probabilities: no softmax is applied"},
    Wording{PatternId::as_if_softmax, "as_if_softmax", "as if a softmax were applied to the log-scores"},
    Wording{PatternId::as_if_no_padding, "as_if_no_padding", "as if the padded frames were real"},
    Wording{PatternId::gradient_for_log_probs, "gradient_for_log_probs",
            "off by exactly the softmax: this is the gradient for log-probabilities, not logits"},
    Wording{PatternId::gradient_for_logits, "gradient_for_logits",
            "off by exactly the softmax: this is the gradient for logits, not log-probabilities"},
    Wording{PatternId::near_budget, "near_budget", "a few times the budget: coarser rounding, or an approximation"},
    Wording{PatternId::zero_loss, "zero_loss", "the loss is 0"},
    Wording{PatternId::zero_gradient, "zero_gradient", "the gradient is 0"},
    Wording{PatternId::constant_factor, "constant_factor", "off by a constant factor"},
    Wording{PatternId::known_factor, "known_factor", "off by a constant factor, equal to {}"},
    Wording{PatternId::nan_input_hidden, "nan_input_hidden", "a NaN or +inf input does not make the loss NaN"},
    Wording{PatternId::infinite_loss, "infinite_loss", "an infinite loss where a path exists"},
    Wording{PatternId::unexpected_nan, "unexpected_nan", "NaN where the answer is a number"},
    Wording{PatternId::only_as_precise_as, "only_as_precise_as", "only as precise as {}"},
    Wording{PatternId::wrong_ranges, "wrong_ranges", "no choice of near-best starts gives these ranges"},
    Wording{PatternId::wrong_gather, "wrong_gather", "the gather is wrong"},
    Wording{PatternId::wrong_occupancies, "wrong_occupancies", "only the occupancies are wrong"},
    Wording{PatternId::wrong_reduced_loss, "wrong_reduced_loss", "the reduced loss is wrong"},
    Wording{PatternId::wrong_loss, "wrong_loss", "the loss is wrong"},
    Wording{PatternId::wrong_gradient, "wrong_gradient", "the gradient is wrong"},
    Wording{PatternId::wrong_loss_right_gradient, "wrong_loss_right_gradient", "the loss is wrong, the gradient right"},
    Wording{PatternId::right_loss_wrong_gradient, "right_loss_wrong_gradient", "the loss is right, the gradient wrong"},
    Wording{PatternId::wrong_loss_and_gradient, "wrong_loss_and_gradient", "loss and gradient are wrong"},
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
      {"in_place", "the gradient written over the logits"},
      {"target_length", "the target length"},
      {"batch_size", "the batch size"},
      {"frames", "the number of frames"},
  };
  if (detail.starts_with("1/")) return "1 / " + words_for(detail.substr(2));
  if (phrases.contains(detail)) return phrases.at(detail);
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

std::string sentence_of(const Pattern& pattern) {
  return fmt::format(fmt::runtime(wording_of(pattern.id).sentence), details_of(pattern));
}

}  // namespace losscheck
