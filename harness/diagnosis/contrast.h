#pragma once

#include "harness/diagnosis/diagnosis.h"

namespace losscheck {

/// For a dump, on which no experiment can be made: adds what sets its wrong sequences apart from its right ones, unless
/// that could well be a coincidence.
void add_contrast(const Evidence& evidence, Diagnosis& diagnosis);

}  // namespace losscheck
