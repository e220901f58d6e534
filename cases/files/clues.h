#pragma once

#include "cases/files/problem_file.h"

/// What a dump's values tell of how they were computed, where its settings are silent.
namespace losscheck {

/// Log-probabilities give the same loss with or without a softmax, but not the same gradient. This sets `normalize`
/// from the gradient, and refuses rows that do not sum to 1. `name` is the logits' entry in the file.
void decide_normalisation(Dump& dump, const std::string& name);

/// NumPy has no bfloat16, so a run in half precision is often saved as float32. This adds a note if it looks so.
void note_hidden_half_precision(Dump& dump);

}  // namespace losscheck
