#include "harness/running/registry.h"

#include "harness/candidates/built_in.h"
#include "harness/specimens/specimen.h"
#include "harness/workers/worker.h"

namespace losscheck {
namespace {

using Kind = CandidateSpec::Kind;

struct BuiltIn {
  std::string name;
  std::string description;
  std::function<std::unique_ptr<Candidate>(const std::string& device)> make;
  bool uses_device = false;
  bool crashes = false;  ///< It takes its process down, so it needs a worker.
};

const std::vector<BuiltIn>& built_ins() {
  static const std::vector<BuiltIn> table = [] {
    std::vector<BuiltIn> all{
        {.name = "kernels",
         .description = "our CUDA kernels, on a GPU or on the emulator",
         .make = [](const std::string& device) { return make_kernels(open_device(device)); },
         .uses_device = true},
        {.name = "reference",
         .description = "our double-precision reference, rounded to the dtype",
         .make = [](const std::string& /*device*/) { return make_reference(); }},
        {.name = "textbook",
         .description = "a plain, correct log-space implementation",
         .make = [](const std::string& /*device*/) { return make_specimen(nullptr); }},
    };
    for (const Fault& fault : all_faults()) {
      all.push_back({.name = "fault:" + fault.name,
                     .description = fault.description + " [" + fault.check + "]",
                     .make = [&fault](const std::string& /*device*/) { return make_specimen(&fault); },
                     .crashes = fault.crashes});
    }
    return all;
  }();
  return table;
}

const BuiltIn& find_built_in(const std::string& name) {
  const auto found = std::ranges::find(built_ins(), name, &BuiltIn::name);
  if (found != built_ins().end()) return *found;
  std::vector<std::string> known;
  for (const auto& entry : candidate_list()) known.push_back(entry.first);
  refuse_unknown("candidate", name, known);
}

bool needs_worker(const CandidateSpec& spec, const Placement& placement) {
  if (spec.kind != Kind::built_in) return true;
  const BuiltIn& built_in = find_built_in(spec.text);
  // This process stays off an exclusive card, so that workers can take turns on it.
  return built_in.crashes || (built_in.uses_device && placement.exclusive && placement.device != "cpu");
}

}  // namespace

std::unique_ptr<Candidate> make_local_candidate(const CandidateSpec& spec, const std::string& device) {
  return spec.kind == Kind::plugin ? load_plugin(spec.file, device) : find_built_in(spec.text).make(device);
}

std::unique_ptr<Candidate> make_candidate(const CandidateSpec& spec, const Placement& placement) {
  if (needs_worker(spec, placement)) return std::make_unique<WorkerCandidate>(spec, placement);
  return make_local_candidate(spec, placement.device);
}

Starter starter_of(const CandidateSpec& spec, const Placement& placement) {
  if (spec.kind == Kind::connection) return nullptr;
  return [spec, placement] { return std::make_unique<WorkerCandidate>(spec, placement); };
}

std::vector<std::pair<std::string, std::string>> candidate_list() {
  std::vector<std::pair<std::string, std::string>> list{
      {"FILE.py:FUNCTION", "a Python function from NumPy arrays to the loss and its gradient"},
      {"torch:FILE.py:FUNCTION", "a function or a class, from PyTorch tensors to the loss"},
      {"jax:FILE.py:FUNCTION", "a function from JAX arrays to the loss"},
      {"PACKAGE.MODULE:FUNCTION", "in place of FILE.py:FUNCTION, in any of the three"},
      {"LIBRARY.so", "a plug-in that follows losscheck/plugin.h"}};
  for (const Library& library : libraries()) list.emplace_back(library.name, library.description);
  for (const BuiltIn& built_in : built_ins()) list.emplace_back(built_in.name, built_in.description);
  return list;
}

}  // namespace losscheck
