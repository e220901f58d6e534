#include "harness/candidates/native.h"

#include <algorithm>

#include "harness/candidates/arrangement.h"
#include "harness/candidates/built_in.h"

namespace losscheck {
namespace {

/// The conditions for the inputs, or for the outputs.
Conditions for_side(Conditions conditions, bool inputs) {
  if (conditions.layout == Layout::strided_inputs) conditions.layout = inputs ? Layout::strided : Layout::dense;
  if (conditions.layout == Layout::strided_outputs) conditions.layout = inputs ? Layout::dense : Layout::strided;
  return conditions;
}

/// Collects the outputs, and under poison notes any write outside them.
Outcome collect(const StagedCall& call) {
  Outcome outcome;
  const bool inspect = call.conditions.poison != 0 || has_gaps(call.conditions.layout);
  for (const auto& [name, buffer] : call.buffers) {
    const bool is_input = call.inputs.contains(name);
    const bool is_output = !is_input && spec(call.problem.op).find(name) != nullptr;
    if (!is_output && !inspect) continue;
    const Tensor values = buffer->download();
    if (is_output) outcome.outputs[name] = values;
    if (inspect && !buffer->is_intact_around(values)) outcome.damage.push_back({.array = name, .inside = false});
    if (is_input && !values.same_bits(call.inputs.at(name))) outcome.damage.push_back({.array = name, .inside = true});
  }
  return outcome;
}

}  // namespace

std::set<std::string> optional_outputs(const Problem& problem) {
  std::set<std::string> names;
  for (const ArraySpec& array : spec(problem.op).outputs) {
    if (array.role == Role::occupancy || array.role == Role::stage) names.insert(array.name);
  }
  return names;
}

NativeCandidate::NativeCandidate(std::shared_ptr<const kernels::Device> device) : device_(std::move(device)) {
  traits_.device = device_->name();
  traits_.environment = device_->properties();
}

StagedCall NativeCandidate::stage(const Problem& problem, const Conditions& conditions,
                                  const std::set<std::string>& optional, void* stream) const {
  StagedCall call{.problem = problem,
                  .conditions = conditions,
                  .inputs = arranged_inputs(problem, conditions),
                  .buffers = {},
                  .stream = stream};
  if (!problem.inputs.contains(names::grad_loss)) call.inputs.erase(names::grad_loss);
  const Sizes sizes = problem.sizes();
  Conditions dense = conditions;
  dense.layout = Layout::dense;
  const auto add = [&](const std::string& name, const kernels::Device* device, Dtype dtype, const Shape& shape,
                       const Conditions& how) -> Buffer& {
    return *(call.buffers[name] = std::make_shared<Buffer>(device, dtype, shape, how, stream));
  };

  for (const auto& [name, tensor] : call.inputs) {
    const bool on_host = stays_on_host(name, tensor, conditions);
    if (!on_host && is_integer(tensor.dtype()) && conditions.layout == Layout::far_indices) {
      const int other = (std::stoi(device_->name().substr(5)) + 1) % kernels::gpu_count();
      static const auto far = open_device("cuda:" + std::to_string(other));
      far->enter(0);
      add(name, far.get(), tensor.dtype(), tensor.shape(), conditions).upload(tensor);
      device_->enter(conditions.schedule);
      continue;
    }
    add(name, on_host ? nullptr : device_.get(), tensor.dtype(), tensor.shape(), for_side(conditions, true))
        .upload(tensor);
  }
  for (const ArraySpec& array : spec(problem.op).outputs) {
    const bool is_extra = array.role == Role::occupancy || array.role == Role::stage;
    if (is_extra && (!optional.contains(array.name) || (array.role == Role::stage && !conditions.stages))) continue;
    if (array.name == names::grad && conditions.layout == Layout::in_place) {
      call.buffers[names::grad] = call.buffers.at(names::logits);
      continue;
    }
    Shape shape = array.shape(sizes);
    if (has_frames_first(array, conditions.contract)) std::swap(shape[0], shape[1]);
    add(array.name, device_.get(), array.dtype(problem.dtype()), shape,
        is_extra || array.role == Role::loss ? dense : for_side(conditions, false));
  }
  if (has_status_) add("status", device_.get(), Dtype::int32, {sizes.batch}, dense);
  add("workspace", device_.get(), Dtype::int32, {static_cast<Index>(workspace_bytes(call) + 3) / 4}, dense);
  return call;
}

Outcome NativeCandidate::attempt(const Problem& problem, const Conditions& conditions) {
  const std::set<std::string> optional = accept(problem, conditions);
  if (conditions.layout == Layout::expanded_weights) return Outcome::failure(Outcome::Kind::unsupported, "this layout");
  const bool has_far_device = device_->is_gpu() && conditions.layout == Layout::far_indices && kernels::gpu_count() > 1;
  if (conditions.layout == Layout::far_indices && !has_far_device)
    throw Declined{Outcome::Kind::unsupported, "there is no second device"};
  device_->enter(conditions.schedule);
  const std::shared_ptr<void> stream = conditions.side_stream || conditions.graph ? device_->create_stream() : nullptr;
  const StagedCall call = stage(problem, conditions, optional, stream.get());
  if (conditions.side_stream) {
    for (const auto& input : problem.inputs) call.buffers.at(input.first)->hold_back();
    device_->stall(call.stream);
    for (const auto& input : problem.inputs) call.buffers.at(input.first)->arrive();
  }
  if (conditions.graph)
    device_->run_as_graph(call.stream, [&] { compute(call); });
  else
    compute(call);
  device_->synchronize(call.stream);
  Outcome outcome = collect(call);
  try {
    inspect(call);
  } catch (const Declined& flagged) {
    outcome.kind = flagged.kind;
    outcome.message = flagged.message;
  }
  return outcome;
}

Outcome NativeCandidate::run(const Problem& problem, const Conditions& conditions) {
  try {
    return attempt(problem, conditions);
  } catch (const Declined& declined) {
    return Outcome::failure(declined.kind, declined.message);
  } catch (const std::bad_alloc&) {
    return Outcome::failure(Outcome::Kind::out_of_memory, "it ran out of memory");
  } catch (const std::exception& error) {
    return Outcome::failure(Outcome::Kind::crash, error.what());
  }
}

Timing NativeCandidate::time(const Problem& problem, const Conditions& conditions, double seconds) {
  if (problem.options.range_width != 0) return {.note = "the pipeline is timed through Python"};
  if (traits_.emulated) return {.note = "the emulator's time says nothing about a GPU"};
  // Enough copies of the inputs that each has left the cache before its next turn.
  constexpr Index cache_bytes = Index{256} << 20U;
  constexpr Index most_copies = 64;
  device_->enter(0);
  const Index input_bytes = problem[spec(problem.op).inputs.front().name].byte_count();
  std::vector<StagedCall> calls{stage(problem, conditions, {}, nullptr)};
  while (std::ssize(calls) < std::min(cache_bytes / std::max<Index>(input_bytes, 1) + 1, most_copies)) {
    StagedCall copy = stage(problem, conditions, {}, nullptr);
    copy.buffers["workspace"] = calls[0].buffers.at("workspace");
    calls.push_back(copy);
  }
  Timing timing;
  for (const auto& [name, buffer] : calls[0].buffers) {
    if (!problem.inputs.contains(name))
      timing.peak_bytes += static_cast<double>(element_count(buffer->shape) * facts(buffer->dtype).bytes);
  }
  std::size_t turn = 0;
  timing.seconds =
      repeat_timing(seconds, [&] { return device_->seconds(nullptr, [&] { compute(calls[turn++ % calls.size()]); }); });
  return timing;
}

}  // namespace losscheck
