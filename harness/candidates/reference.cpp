#include "reference/reference.h"

#include <chrono>

#include "cases/errors.h"
#include "harness/candidates/built_in.h"

namespace losscheck {
namespace {

class ReferenceCandidate final : public Candidate {
 public:
  ReferenceCandidate() { traits_ = {.spec = "reference", .promises = all_promises(), .reentrant = true}; }

  Outcome run(const Problem& problem, const Conditions& conditions) override {
    if (conditions.layout != Layout::dense)
      return Outcome::failure(Outcome::Kind::unsupported, "it takes dense arrays");
    try {
      validate(problem);
    } catch (const InputError& error) {
      return Outcome::failure(Outcome::Kind::error, error.what());
    }
    Outcome outcome;
    outcome.outputs =
        reference::evaluate(problem,
                            {.occupancies = true, .stages = conditions.stages, .gradient_dtype = problem.dtype()})
            .outputs;
    for (auto& [name, tensor] : outcome.outputs)
      tensor = tensor.as(spec(problem.op).find(name)->dtype(problem.dtype()));
    return outcome;
  }

  Timing time(const Problem& problem, const Conditions& /*conditions*/, double seconds) override {
    if (problem.options.range_width != 0) return {.note = "the pipeline is timed through Python"};
    const auto once = [&] {
      const auto start = std::chrono::steady_clock::now();
      const reference::Answer answer = reference::evaluate(problem, {.gradient_dtype = problem.dtype()});
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    return {.seconds = repeat_timing(seconds, once)};
  }
};

}  // namespace

std::unique_ptr<Candidate> make_reference() { return std::make_unique<ReferenceCandidate>(); }

}  // namespace losscheck
