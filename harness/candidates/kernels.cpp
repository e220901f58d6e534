#include <fmt/format.h>

#include "harness/candidates/built_in.h"
#include "harness/candidates/kernel_problem.h"
#include "harness/candidates/native.h"

namespace losscheck {
namespace {

void require_ok(losscheck_result result) {
  if (result.code == LOSSCHECK_BAD_ARGUMENT)
    throw Declined{Outcome::Kind::error, fmt::format("{} {}", result.argument, result.reason)};
  if (result.code != LOSSCHECK_OK) throw Declined{Outcome::Kind::crash, result.reason};
}

losscheck_array array_of(const Call& call, const std::string& name) {
  if (!call.buffers.contains(name)) return {nullptr, static_cast<losscheck_dtype>(call.problem.dtype()), nullptr};
  return {call[name].data(), static_cast<losscheck_dtype>(call[name].dtype), call[name].strides.data()};
}

losscheck_problem describe(const Call& call) {
  return kernel_problem(call.problem.op, call.problem.sizes(), call.problem.options,
                        [&](const char* name) { return array_of(call, name); });
}

class KernelsCandidate final : public NativeCandidate {
 public:
  explicit KernelsCandidate(std::shared_ptr<const kernels::Device> device)
      : NativeCandidate(std::move(device)), api_(device_->api()) {
    traits_.spec = "kernels";
    traits_.ours = traits_.built_in = true;
    traits_.emulated = traits_.reentrant = !device_->is_gpu();
  }

 private:
  [[nodiscard]] std::set<std::string> accept(const Problem& problem, const Conditions& conditions) const override {
    if (conditions.layout == Layout::in_place && !problem.inputs.contains("logits"))
      throw Declined{Outcome::Kind::unsupported, "no logits to overwrite"};
    return optional_outputs(problem);
  }

  [[nodiscard]] std::size_t workspace_bytes(const Call& call) const override {
    std::size_t bytes = 0;
    const losscheck_problem problem = describe(call);
    if (spec(call.problem.op).is_loss()) require_ok(api_.workspace_size(&problem, &bytes));
    return bytes;
  }

  void compute(const Call& call) override {
    const losscheck_problem problem = describe(call);
    const auto array = [&](const char* name) { return array_of(call, name); };
    auto* status = reinterpret_cast<std::int32_t*>(call["status"].data());
    if (call.problem.op == Op::prune_ranges) {
      return require_ok(
          api_.prune_ranges(&problem, array("symbol_occupancy"), array("blank_occupancy"), status, call.stream));
    }
    if (call.problem.op == Op::prune_gather) {
      require_ok(api_.gather(&problem, array("am_pruned"), array("lm_pruned"), status, call.stream));
      return require_ok(api_.gather_backward(&problem, array("grad_am_pruned"), array("grad_lm_pruned"),
                                             array("grad_am"), array("grad_lm"), call.stream));
    }
    const losscheck_workspace workspace{call["workspace"].data(),
                                        4 * static_cast<std::size_t>(call["workspace"].shape[0])};
    require_ok(api_.forward(&problem, call["loss"].data(), status, workspace, call.stream));
    require_ok(api_.backward(&problem, array("grad_loss"),
                             array(call.problem.op == Op::rnnt_simple ? "grad_am" : "grad"), array("grad_lm"),
                             workspace, call.stream));
    for (const auto& [name, stage] : kernel_stages) {
      if (call.buffers.contains(name))
        require_ok(api_.read_stage(&problem, stage, call[name].data(), workspace, call.stream));
    }
  }

  void inspect(const Call& call) const override {
    const Tensor status = call["status"].download();
    for (Index b = 0; b < status.size(); ++b) {
      if (status.integer(b) != 0)
        throw Declined{Outcome::Kind::error, fmt::format("status[{}] is {}", b, status.integer(b))};
    }
  }

  const kernels::Api& api_;
};

}  // namespace

std::unique_ptr<Candidate> make_kernels(std::shared_ptr<const kernels::Device> device) {
  return std::make_unique<KernelsCandidate>(std::move(device));
}

}  // namespace losscheck
