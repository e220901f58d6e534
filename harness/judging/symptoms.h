#pragma once

#include "harness/judging/compare.h"

namespace losscheck {

/// The elements that are over budget, summed up by output and by place. `errors` is what `compare` made of `outputs`.
[[nodiscard]] std::vector<WrongElements> wrong_elements(Subject& subject, const Arrays& outputs, const Errors& errors,
                                                        const Tolerance& tolerance);

/// `outputs`, with the right value in each element that only repeats a wrong one of `earlier`. What is still wrong
/// after that is news.
[[nodiscard]] Arrays without_repeated_errors(Subject& subject, Arrays outputs, const Arrays& earlier,
                                             const Tolerance& tolerance);

}  // namespace losscheck
