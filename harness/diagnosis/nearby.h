#pragma once

#include <functional>
#include <optional>
#include <span>

#include "harness/diagnosis/inspection.h"

/// Problems that a mistake could have solved in place of the sample.
namespace losscheck {

/// Nothing if the problem is invalid, or too large to try.
[[nodiscard]] std::optional<Arrays> answer_to(const Inspection& seen, const Problem& nearby, bool with_gradient);

/// True if the loss is wrong, and is that of `nearby`. So many mistakes give 0 or +inf that those explain nothing.
[[nodiscard]] bool gives_wrong_loss(const Inspection& seen, const Problem& nearby);
/// True if `nearby` gives the loss and the gradients, as far as the candidate has them.
[[nodiscard]] bool gives_outputs(const Inspection& seen, const Problem& nearby);

/// True if the batch is small enough for a mistake that mixes its sequences to be tried.
[[nodiscard]] bool can_try_whole_batch(const Inspection& seen);

/// True for an op whose one real input is rows of logits, each under one softmax.
[[nodiscard]] bool has_plain_rows(const Problem& problem);
/// `change` gets each row of a copy of the logits, which is in float64.
[[nodiscard]] Problem with_rows(Problem problem, const std::function<void(std::span<double>)>& change);
void to_log_softmax(std::span<double> row);
/// The problem with its log-scores in place of its logits, and `normalize` = 0; nothing if the op has no such form.
[[nodiscard]] std::optional<Problem> as_log_scores(const Problem& problem);

/// `change` gets each sequence's index and labels, and may shorten them.
[[nodiscard]] Problem with_other_labels(Problem problem, const std::function<void(Index, std::vector<Index>&)>& change);
/// For log-scores: the same lattice, in which each position of the target has a class of its own, after the others.
/// So no label is equal to another, or to the blank.
[[nodiscard]] Problem with_a_class_for_each_label(const Problem& scores);
/// Like `gives_outputs`, or `gives_wrong_loss` where the mistake has made the blank a label.
[[nodiscard]] bool gives_outputs_with_any_labels(const Inspection& seen, const Problem& nearby);

}  // namespace losscheck
