#include <fmt/format.h>

#include "binding/plan.h"
#include "cases/errors.h"
#include "harness/candidates/built_in.h"
#include "harness/candidates/native.h"

namespace losscheck {
namespace {

binding::Views views_of(const StagedCall& call) {
  binding::Views views;
  for (const auto& [name, buffer] : call.buffers) {
    views[name] = {.data = buffer->data(), .dtype = buffer->dtype, .strides = buffer->strides.data()};
  }
  return views;
}

binding::Launch launch_of(const StagedCall& call) {
  const Buffer& workspace = call["workspace"];
  const Index bytes = element_count(workspace.shape) * facts(workspace.dtype).bytes;
  return {.workspace = {.data = workspace.data(), .bytes = static_cast<std::size_t>(bytes)},
          .status = reinterpret_cast<std::int32_t*>(call["status"].data()),
          .stream = call.stream};
}

/// A refused argument is the kernels' answer, which the checks judge. Any other exception counts as a crash.
template <typename Work>
auto answering_refusals(const Work& work) {
  try {
    return work();
  } catch (const InputError& refusal) {
    throw Declined{.kind = Outcome::Kind::error, .message = refusal.what()};
  }
}

class KernelsCandidate final : public NativeCandidate {
 public:
  explicit KernelsCandidate(std::shared_ptr<const kernels::Device> device) : NativeCandidate(std::move(device)) {
    traits_.spec = "kernels";
    traits_.promises = all_promises();
    has_status_ = true;
    traits_.emulated = !device_->is_gpu();
    traits_.reentrant = traits_.emulated;
  }

 private:
  [[nodiscard]] std::set<std::string> accept(const Problem& problem, const Conditions& conditions) const override {
    if (conditions.layout == Layout::in_place && !problem.inputs.contains(names::logits))
      throw Declined{Outcome::Kind::unsupported, "no logits to overwrite"};
    return optional_outputs(problem);
  }

  [[nodiscard]] std::size_t workspace_bytes(const StagedCall& call) const override {
    return answering_refusals([&] { return plan_for(call.problem).workspace_bytes(); });
  }

  void compute(const StagedCall& call) override {
    const binding::Plan plan = plan_for(call.problem);
    const binding::Views arrays = views_of(call);
    const binding::Launch launch = launch_of(call);
    answering_refusals([&] {
      plan.forward(arrays, launch);
      plan.backward(arrays, launch);
      plan.read_stages(arrays, launch);
    });
  }

  void inspect(const StagedCall& call) const override {
    const Tensor status = call["status"].download();
    for (Index b = 0; b < status.size(); ++b) {
      // An unresolved sequence is an answer, whose NaN gradient is judged like any other.
      if ((status.integer(b) & ~Index{LOSSCHECK_UNRESOLVED}) != 0)
        throw Declined{Outcome::Kind::error, fmt::format("status[{}] is {}", b, status.integer(b))};
    }
  }

  [[nodiscard]] binding::Plan plan_for(const Problem& problem) const {
    const binding::Description description{
        .op = problem.op, .dtype = problem.dtype(), .sizes = problem.sizes(), .options = problem.options};
    return {device_->api(), description};
  }
};

}  // namespace

std::unique_ptr<Candidate> make_kernels(std::shared_ptr<const kernels::Device> device) {
  return std::make_unique<KernelsCandidate>(std::move(device));
}

}  // namespace losscheck
