// The platform comes first, since the emulator's renames the C functions.
#include "kernels/device/platform.h"

#include "kernels/api/api.h"
#include "kernels/lattices/loss.h"
#include "kernels/ops/pruning.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

template <typename Work>
losscheck_result guarded(const losscheck_problem* problem, const Work& work) {
  try {
    if (problem == nullptr) throw BadArgument{"problem", "is null"};
    check_sizes(*problem);
    work();
    return {.code = LOSSCHECK_OK, .argument = "", .reason = ""};
  } catch (const BadArgument& failure) {
    return {.code = LOSSCHECK_BAD_ARGUMENT, .argument = failure.argument, .reason = failure.reason};
  } catch (const DeviceError& failure) {
    return {.code = LOSSCHECK_DEVICE_ERROR, .argument = "", .reason = failure.reason};
  }
}

template <typename Use>
void with_loss(const losscheck_problem& problem, Arena& arena, const Use& use) {
  check_loss(problem);
  const auto call = [](const void* callable, const Loss& loss) { (*static_cast<const Use*>(callable))(loss); };
  op_row(problem).use(problem, arena, {.callable = &use, .call = call});
}

template <typename Use>
losscheck_result run_loss(const losscheck_problem* problem, losscheck_workspace workspace, const Use& use) {
  return guarded(problem, [&] {
    Arena sizing;
    with_loss(*problem, sizing, [](const Loss&) {});
    if (problem->batch == 0) return;
    if (workspace.bytes < sizing.bytes_needed())
      throw BadArgument{"workspace", "is smaller than losscheck_workspace_size asks for"};
    check_pointer("workspace", workspace.data, 1);
    Arena arena(workspace.data);
    with_loss(*problem, arena, use);
  });
}

void check_status(const losscheck_problem& problem, const std::int32_t* status) {
  if (status != nullptr && problem.batch > 0) check_pointer("status", status, sizeof *status);
}

void require_lattice(const losscheck_problem& problem) {
  if (problem.loss_only != 0) throw BadArgument{"loss_only", "is set, so the workspace holds no lattice"};
}

}  // namespace

extern "C" {

losscheck_result losscheck_workspace_size(const losscheck_problem* problem, size_t* bytes) {
  return guarded(problem, [&] {
    if (bytes == nullptr) throw BadArgument{"bytes", "is null"};
    Arena sizing;
    with_loss(*problem, sizing, [](const Loss&) {});
    *bytes = sizing.bytes_needed();
  });
}

losscheck_result losscheck_forward(const losscheck_problem* problem, void* loss, int32_t* status,
                                   losscheck_workspace workspace, void* stream) {
  return run_loss(problem, workspace, [&](const Loss& implementation) {
    const losscheck_array& inputs = problem->op == LOSSCHECK_RNNT_SIMPLE ? problem->am : problem->logits;
    check_pointer("loss", loss, inputs.dtype == LOSSCHECK_FLOAT64 ? sizeof(double) : sizeof(float));
    check_status(*problem, status);
    implementation.forward(loss, status, stream);
  });
}

losscheck_result losscheck_backward(const losscheck_problem* problem, losscheck_array grad_loss, losscheck_array grad,
                                    losscheck_array grad_lm, losscheck_workspace workspace, void* stream) {
  return run_loss(problem, workspace, [&](const Loss& implementation) {
    require_lattice(*problem);
    implementation.backward({.grad_loss = grad_loss, .grad = grad, .grad_lm = grad_lm}, stream);
  });
}

losscheck_result losscheck_read_stage(const losscheck_problem* problem, losscheck_stage stage, void* values,
                                      losscheck_workspace workspace, void* stream) {
  return run_loss(problem, workspace, [&](const Loss& implementation) {
    require_lattice(*problem);
    if (static_cast<unsigned>(stage) > LOSSCHECK_BETA) throw BadArgument{"stage", "is no losscheck_stage"};
    implementation.read_stage(stage, values, stream);
  });
}

losscheck_result losscheck_prune_ranges(const losscheck_problem* problem, losscheck_array symbol_occupancy,
                                        losscheck_array blank_occupancy, int32_t* status, void* stream) {
  return guarded(problem, [&] {
    check_status(*problem, status);
    prune_ranges(*problem, symbol_occupancy, blank_occupancy, status, stream);
  });
}

losscheck_result losscheck_gather(const losscheck_problem* problem, losscheck_array am_pruned,
                                  losscheck_array lm_pruned, int32_t* status, void* stream) {
  return guarded(problem, [&] {
    check_status(*problem, status);
    gather(*problem, {.am = am_pruned, .lm = lm_pruned}, status, stream);
  });
}

losscheck_result losscheck_gather_backward(const losscheck_problem* problem, losscheck_array grad_am_pruned,
                                           losscheck_array grad_lm_pruned, losscheck_array grad_am,
                                           losscheck_array grad_lm, void* stream) {
  return guarded(problem, [&] {
    gather_backward(*problem, {.am = grad_am_pruned, .lm = grad_lm_pruned}, {.am = grad_am, .lm = grad_lm}, stream);
  });
}

}  // extern "C"

const Api& api() {
  static constexpr Api table{.workspace_size = losscheck_workspace_size,
                             .forward = losscheck_forward,
                             .backward = losscheck_backward,
                             .read_stage = losscheck_read_stage,
                             .prune_ranges = losscheck_prune_ranges,
                             .gather = losscheck_gather,
                             .gather_backward = losscheck_gather_backward};
  return table;
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
