#pragma once

#include "cases/files/problem_file.h"
#include "harness/candidates/candidate.h"
#include "harness/candidates/placement.h"

namespace losscheck {

[[nodiscard]] std::unique_ptr<Candidate> make_kernels(std::shared_ptr<const kernels::Device> device);
[[nodiscard]] std::unique_ptr<Candidate> make_reference();
[[nodiscard]] std::unique_ptr<Candidate> load_plugin(const std::string& path, const std::string& device);
/// Answers with the outputs of `dump`, whatever it is asked.
[[nodiscard]] std::unique_ptr<Candidate> make_stored(const std::string& name, const std::string& device,
                                                     const Dump& dump);

}  // namespace losscheck
