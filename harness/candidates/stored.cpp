#include "harness/candidates/built_in.h"

namespace losscheck {
namespace {

class StoredCandidate final : public Candidate {
 public:
  StoredCandidate(const std::string& name, const std::string& device, const Dump& dump) {
    traits_.spec = name;
    traits_.device = device;
    traits_.stored = true;
    traits_.is_users = true;
    traits_.reentrant = true;
    for (const auto& [output, tensor] : dump.outputs) {
      const bool is_narrowed = facts(tensor.dtype()).bytes == 2 && facts(dump.problem.dtype()).bytes > 2;
      if (is_narrowed && !is_integer(tensor.dtype())) traits_.saved_in_half[output] = tensor.dtype();
    }
    outcome_.outputs = dump.outputs;
    if (!dump.reduction) return;
    outcome_.reduced_loss = ReducedLoss{dump.outputs.at(names::loss).reshaped({}), *dump.reduction};
    outcome_.outputs.erase(names::loss);
  }

  Outcome run(const Problem& /*problem*/, const Conditions& /*conditions*/) override { return outcome_; }

 private:
  Outcome outcome_;
};

}  // namespace

std::unique_ptr<Candidate> make_stored(const std::string& name, const std::string& device, const Dump& dump) {
  return std::make_unique<StoredCandidate>(name, device, dump);
}

}  // namespace losscheck
