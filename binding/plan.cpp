#include "binding/plan.h"

#include <array>

#include "cases/errors.h"

namespace losscheck::binding {
namespace {

// Our enums are cast to those of the C API.
static_assert(static_cast<int>(Dtype::bfloat16) == LOSSCHECK_BFLOAT16);
static_assert(static_cast<int>(Dtype::int64) == LOSSCHECK_INT64);
static_assert(static_cast<int>(Op::rnnt_simple) == LOSSCHECK_RNNT_SIMPLE);
static_assert(static_cast<int>(Op::tdt) == LOSSCHECK_TDT);
static_assert(static_cast<int>(Topology::constrained) == LOSSCHECK_CONSTRAINED);

struct NamedStage {
  const char* name;
  losscheck_stage stage;
};
constexpr std::array<NamedStage, 6> stages{{
    {.name = names::symbol_occupancy, .stage = LOSSCHECK_SYMBOL_OCCUPANCY},
    {.name = names::blank_occupancy, .stage = LOSSCHECK_BLANK_OCCUPANCY},
    {.name = names::symbol_score, .stage = LOSSCHECK_SYMBOL_SCORE},
    {.name = names::blank_score, .stage = LOSSCHECK_BLANK_SCORE},
    {.name = names::alpha, .stage = LOSSCHECK_ALPHA},
    {.name = names::beta, .stage = LOSSCHECK_BETA},
}};

void require_ok(losscheck_result result) {
  if (result.code == LOSSCHECK_BAD_ARGUMENT) refuse(result.argument, " ", result.reason);
  if (result.code != LOSSCHECK_OK) throw DeviceFailure(result.reason);
}

int log_scores_of(const Description& description) {
  if (description.options.normalize) return 0;
  return description.log_probabilities ? LOSSCHECK_LOG_PROBABILITIES : LOSSCHECK_LOG_SCORES;
}

/// The name of the output that is the gradient of `input`; empty if the op has none.
std::string gradient_name(const OpSpec& op, const std::string& input) {
  for (const ArraySpec& output : op.outputs) {
    if (output.gradient_of == input) return output.name;
  }
  return {};
}

}  // namespace

losscheck_array Plan::find(const Views& arrays, const std::string& name) const {
  const auto found = arrays.find(name);
  const View view = found == arrays.end() ? View{.dtype = description_.dtype} : found->second;
  return {.data = view.data, .dtype = static_cast<losscheck_dtype>(view.dtype), .strides = view.strides};
}

losscheck_problem Plan::problem_with(const Views& arrays) const {
  const OpSpec& op = spec(description_.op);
  const Sizes& sizes = description_.sizes;
  const Options& options = description_.options;
  const ArraySpec* durations = op.input_with(Axis::durations);
  // The pruning steps have no value in the C enum. They take the problem of the loss that they prepare.
  return {.op = op.is_loss() ? static_cast<losscheck_op>(op.op) : LOSSCHECK_RNNT_PRUNED,
          .batch = sizes.batch,
          .frames = sizes.frames,
          .symbols = sizes.symbols,
          .classes = sizes.classes,
          .width = sizes.width,
          .duration_count = sizes.durations,
          .logits = find(arrays, names::logits),
          .am = find(arrays, names::am),
          .lm = find(arrays, names::lm),
          .targets = find(arrays, names::targets),
          .input_lengths = find(arrays, names::input_lengths),
          .target_lengths = find(arrays, names::target_lengths),
          .ranges = find(arrays, names::ranges),
          .durations = durations == nullptr ? losscheck_array{} : find(arrays, durations->name),
          .blank = options.blank,
          .topology = static_cast<losscheck_topology>(options.rnnt_type),
          .log_scores = log_scores_of(description_),
          .zero_infinity = options.zero_infinity ? 1 : 0,
          .hat = options.hat ? 1 : 0,
          .delay_penalty = options.delay_penalty,
          .fastemit_lambda = options.fastemit_lambda,
          .clamp = options.clamp,
          .lm_only_scale = options.lm_only_scale,
          .am_only_scale = options.am_only_scale,
          .sigma = options.sigma,
          .loss_only = description_.loss_only ? 1 : 0};
}

std::size_t Plan::workspace_bytes() const {
  if (!spec(description_.op).is_loss()) return 0;
  const losscheck_problem problem = problem_with({});
  std::size_t bytes = 0;
  require_ok(api_->workspace_size(&problem, &bytes));
  return bytes;
}

void Plan::forward(const Views& arrays, const Launch& launch) const {
  const losscheck_problem problem = problem_with(arrays);
  const auto array = [&](const char* name) { return find(arrays, name); };
  if (description_.op == Op::prune_ranges) {
    require_ok(api_->prune_ranges(&problem, array(names::symbol_occupancy), array(names::blank_occupancy),
                                  launch.status, launch.stream));
  } else if (description_.op == Op::prune_gather) {
    require_ok(api_->gather(&problem, array(names::am_pruned), array(names::lm_pruned), launch.status, launch.stream));
  } else {
    require_ok(api_->forward(&problem, array(names::loss).data, launch.status, launch.workspace, launch.stream));
  }
}

void Plan::backward(const Views& arrays, const Launch& launch) const {
  const OpSpec& op = spec(description_.op);
  const std::string main_gradient = gradient_name(op, op.inputs.front().name);
  if (main_gradient.empty()) return;

  // The C API has one place for the gradient of the first input, and one for that of `lm`.
  const losscheck_array grad = find(arrays, main_gradient);
  const losscheck_array grad_lm = find(arrays, gradient_name(op, names::lm));
  const losscheck_problem problem = problem_with(arrays);
  const auto array = [&](const char* name) { return find(arrays, name); };
  if (op.is_loss()) {
    require_ok(api_->backward(&problem, array(names::grad_loss), grad, grad_lm, launch.workspace, launch.stream));
  } else {
    require_ok(api_->gather_backward(&problem, array(names::grad_am_pruned), array(names::grad_lm_pruned), grad,
                                     grad_lm, launch.stream));
  }
}

void Plan::read_stages(const Views& arrays, const Launch& launch) const {
  if (!spec(description_.op).is_loss()) return;  // Its occupancies, if it has any, are inputs.
  for (const auto& [name, stage] : stages) {
    const auto found = arrays.find(name);
    if (found == arrays.end()) continue;
    const losscheck_problem problem = problem_with(arrays);
    require_ok(api_->read_stage(&problem, stage, found->second.data, launch.workspace, launch.stream));
  }
}

}  // namespace losscheck::binding
