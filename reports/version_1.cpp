#include "reports/version_1.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <map>

#include "cases/options.h"

namespace losscheck {
namespace {

/// From a sentence of version 1 to its id. These sentences are stored data, and are never reworded.
using Sentences = std::map<std::string, std::string>;

Sentences fixed_sentences() {
  return {
      {"differs between runs", "differs_between_runs"},
      {"crashes", "crashes"},
      {"hangs", "hangs"},
      {"an error on valid input", "error_on_valid_input"},
      {"runs out of memory", "out_of_memory"},
      {"outputs missing or misshapen", "misshapen_outputs"},
      {"writes outside its outputs", "writes_outside"},
      {"a negative loss", "negative_loss"},
      {"a gradient larger than any can be", "impossible_gradient"},
      {"gradient rows do not sum to zero", "nonzero_row_sums"},
      {"the pruned and the full loss disagree", "pruned_loss_disagrees"},
      {"prints to standard output", "prints"},
      {"only beside other threads or on a side stream", "only_beside_other_threads"},
      {"depends on the rest of the batch", "depends_on_batch"},
      {"depends on what the padding holds", "depends_on_padding"},
      {"depends on what the memory held before", "depends_on_memory"},
      {"wrong on some runs only", "intermittent"},
      {"never written", "never_written"},
      {"only in padding", "only_in_padding"},
      {"only the classes after the last multiple of 4", "only_vector_tail"},
      {"only sequences with no path", "only_no_path"},
      {"only sequences with no frames", "only_no_frames"},
      {"only sequences with one frame", "only_one_frame"},
      {"only sequences with no symbols", "only_no_symbols"},
      {"only sequences with more symbols than frames", "only_more_symbols_than_frames"},
      {"only sequences with a masked class", "only_masked_class"},
      {"only sequences with a repeated label", "only_repeated_label"},
      {"only sequences that are shorter than their arrays", "only_shorter_than_arrays"},
      {"only large problems", "only_large_problems"},
      {"as if grad_loss were 1", "as_if_unweighted"},
      {"as if the logits were log-probabilities: no softmax is applied", "as_if_no_softmax"},
      {"as if a softmax were applied to the log-scores", "as_if_softmax"},
      {"as if the padded frames were real", "as_if_no_padding"},
      {"off by exactly the softmax: this is the gradient for log-probabilities, not logits", "gradient_for_log_probs"},
      {"off by exactly the softmax: this is the gradient for logits, not log-probabilities", "gradient_for_logits"},
      {"a few times the budget: coarser rounding, or an approximation", "near_budget"},
      {"the loss is 0", "zero_loss"},
      {"the gradient is 0", "zero_gradient"},
      {"off by a constant factor", "constant_factor"},
      {"a NaN or +inf input does not make the loss NaN", "nan_input_hidden"},
      {"an infinite loss where a path exists", "infinite_loss"},
      {"NaN where the answer is a number", "unexpected_nan"},
      {"no choice of near-best starts gives these ranges", "wrong_ranges"},
      {"the gather is wrong", "wrong_gather"},
      {"only the occupancies are wrong", "wrong_occupancies"},
      {"the reduced loss is wrong", "wrong_reduced_loss"},
      {"the loss is wrong, the gradient right", "wrong_loss_right_gradient"},
      {"the loss is right, the gradient wrong", "right_loss_wrong_gradient"},
      {"loss and gradient are wrong", "wrong_loss_and_gradient"},
      {"only with time-major strides", "only_with_layout:time_major"},
      {"only with every array a slice of a larger one", "only_with_layout:strided"},
      {"only with unaligned arrays", "only_with_layout:unaligned"},
      {"only with int64 targets and lengths", "only_with_layout:wide_indices"},
      {"only with targets and lengths on the host", "only_with_layout:host_indices"},
      {"only with targets and lengths on another device", "only_with_layout:far_indices"},
      {"only with the gradient written over the logits", "only_with_layout:in_place"},
  };
}

/// Every choice among the four quantities that a constant factor could equal, each as it is or inverted.
void add_factors(Sentences& sentences) {
  Sentences choices{{"", ""}};
  for (const auto& [words, name] : {std::pair("grad_loss", "grad_loss"),
                                    {"the target length", "target_length"},
                                    {"the batch size", "batch_size"},
                                    {"the number of frames", "input_length"}}) {
    for (const auto& [sentence, id] : Sentences(choices)) {
      const std::string lead = id.empty() ? "off by a constant factor, equal to " : sentence + " or ";
      const std::string id_lead = id.empty() ? "known_factor:" : id + ",";
      choices[lead + words] = id_lead + name;
      choices[lead + "1 / " + words] = id_lead + "1/" + name;
    }
  }
  choices.erase("");
  sentences.merge(choices);
}

Sentences all_sentences() {
  Sentences sentences = fixed_sentences();
  add_factors(sentences);
  for (const std::string array : {"targets", "input_lengths", "target_lengths", "ranges", "durations"})
    sentences["accepts bad " + array] = "accepts_bad:" + array;
  for (const std::string dtype : {"float16", "bfloat16", "float32"})
    sentences["only as precise as " + dtype] = "only_as_precise_as:" + dtype;
  for (const std::string& option : option_names())
    sentences["as if " + option + " were off"] = "as_if_option_off:" + option;

  constexpr Index lowest_boundary = 32;
  constexpr Index longest_axis = 1'000'000'000;
  for (const auto& [plural, singular] :
       {std::pair("sequences", "sequence"), {"frames", "frame"}, {"positions", "position"}, {"classes", "class"}}) {
    for (Index first = lowest_boundary; first < longest_axis; first *= 2) {
      sentences[fmt::format("only {} from {} on", plural, fmt::group_digits(first))] =
          fmt::format("from_{}:{}", singular, first);
    }
  }
  return sentences;
}

}  // namespace

std::vector<Pattern> patterns_of_version_1(const std::string& sentence) {
  static const Sentences sentences = all_sentences();
  std::vector<Pattern> patterns;
  for (const auto& [known, id] : sentences) {
    if (fnmatch(sentence.c_str(), known.c_str(), 0) == 0) patterns.push_back(parse_pattern(id));
  }
  // Version 1 could say nothing like it, so it must go on matching nothing that version 1 found.
  if (patterns.empty()) patterns.push_back({PatternId::undiagnosed});
  return patterns;
}

}  // namespace losscheck
