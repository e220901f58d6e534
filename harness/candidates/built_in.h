#pragma once

#include "harness/candidates/candidate.h"
#include "kernels/runtime/device.h"

namespace losscheck {

struct Fault;

/// "cpu" is the emulator. Throws CannotTest if a GPU does not work.
std::shared_ptr<const kernels::Device> open_device(const std::string& name);

[[nodiscard]] std::unique_ptr<Candidate> make_kernels(std::shared_ptr<const kernels::Device> device);
[[nodiscard]] std::unique_ptr<Candidate> make_reference();
/// The textbook implementation, with `fault` seeded in it unless that is null.
[[nodiscard]] std::unique_ptr<Candidate> make_specimen(const Fault* fault);
[[nodiscard]] std::unique_ptr<Candidate> load_plugin(const std::string& path, const std::string& device);

/// Calls `once`, which returns the time that it took, to warm up and then for about `seconds`.
[[nodiscard]] std::vector<double> repeat_timing(double seconds, const std::function<double()>& once);

}  // namespace losscheck
