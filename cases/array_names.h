#pragma once

/// The arrays that more than one op has, or that code outside an op's descriptor must name. docs/losses.md defines
/// them. Files, plug-ins and Python see the same strings.
namespace losscheck::names {

inline constexpr const char* logits = "logits";
inline constexpr const char* am = "am";
inline constexpr const char* lm = "lm";
inline constexpr const char* targets = "targets";
inline constexpr const char* input_lengths = "input_lengths";
inline constexpr const char* target_lengths = "target_lengths";
inline constexpr const char* ranges = "ranges";
inline constexpr const char* durations = "durations";
inline constexpr const char* grad_loss = "grad_loss";
inline constexpr const char* grad_am_pruned = "grad_am_pruned";
inline constexpr const char* grad_lm_pruned = "grad_lm_pruned";

inline constexpr const char* loss = "loss";
inline constexpr const char* grad = "grad";
inline constexpr const char* grad_am = "grad_am";
inline constexpr const char* grad_lm = "grad_lm";
inline constexpr const char* am_pruned = "am_pruned";
inline constexpr const char* lm_pruned = "lm_pruned";
inline constexpr const char* symbol_occupancy = "symbol_occupancy";
inline constexpr const char* blank_occupancy = "blank_occupancy";

inline constexpr const char* symbol_score = "symbol_score";
inline constexpr const char* blank_score = "blank_score";
inline constexpr const char* alpha = "alpha";
inline constexpr const char* beta = "beta";

}  // namespace losscheck::names
