#include "harness/candidates/native.h"

#include <algorithm>

#include "harness/candidates/built_in.h"

namespace losscheck {
namespace {

/// Collects the outputs, and under poison notes any write outside them.
Outcome collect(const StagedCall& call) {
  Outcome outcome;
  const bool inspect = call.conditions.poison != 0 || call.conditions.layout == Layout::strided;
  for (const auto& [name, buffer] : call.buffers) {
    const bool is_input = call.problem.inputs.contains(name);
    const bool is_output = !is_input && spec(call.problem.op).find(name) != nullptr;
    if (!is_output && !inspect) continue;
    const Tensor values = buffer->download();
    if (is_output) outcome.outputs[name] = values;
    if (inspect && !buffer->is_intact_around(values)) outcome.damage.push_back({.array = name, .inside = false});
    if (is_input && !values.same_bits(call.problem[name].as(buffer->dtype)))
      outcome.damage.push_back({.array = name, .inside = true});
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
  StagedCall call{problem, conditions, {}, stream};
  const Sizes sizes = problem.sizes();
  Conditions dense = conditions;
  dense.layout = Layout::dense;
  const auto add = [&](const std::string& name, const kernels::Device* device, Dtype dtype, const Shape& shape,
                       const Conditions& how) -> Buffer& {
    return *(call.buffers[name] = std::make_shared<Buffer>(device, dtype, shape, how, stream));
  };

  for (const auto& [name, tensor] : problem.inputs) {
    const bool is_index = is_integer(tensor.dtype());
    const Dtype dtype = is_index && conditions.layout == Layout::wide_indices ? Dtype::int64 : tensor.dtype();
    if (is_index && conditions.layout == Layout::far_indices) {
      const int other = (std::stoi(device_->name().substr(5)) + 1) % kernels::gpu_count();
      static const auto far = open_device("cuda:" + std::to_string(other));
      far->enter(0);
      add(name, far.get(), dtype, tensor.shape(), conditions).upload(tensor);
      device_->enter(conditions.schedule);
      continue;
    }
    add(name, is_index && conditions.layout == Layout::host_indices ? nullptr : device_.get(), dtype, tensor.shape(),
        conditions)
        .upload(tensor);
  }
  for (const ArraySpec& array : spec(problem.op).outputs) {
    const bool is_extra = array.role == Role::occupancy || array.role == Role::stage;
    if (is_extra && (!optional.contains(array.name) || (array.role == Role::stage && !conditions.stages))) continue;
    if (array.name == names::grad && conditions.layout == Layout::in_place) {
      call.buffers[names::grad] = call.buffers.at(names::logits);
      continue;
    }
    add(array.name, device_.get(), array.dtype(problem.dtype()), array.shape(sizes),
        is_extra || array.role == Role::loss ? dense : conditions);
  }
  if (has_status_) add("status", device_.get(), Dtype::int32, {sizes.batch}, dense);
  add("workspace", device_.get(), Dtype::int32, {static_cast<Index>(workspace_bytes(call) + 3) / 4}, dense);
  return call;
}

Outcome NativeCandidate::attempt(const Problem& problem, const Conditions& conditions) {
  const std::set<std::string> optional = accept(problem, conditions);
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

Timing NativeCandidate::time(const Problem& problem, double seconds) {
  if (problem.options.range_width != 0) return {{}, 0, "the pipeline is timed through Python"};
  if (traits_.emulated) return {{}, 0, "the emulator's time says nothing about a GPU"};
  // Enough copies of the inputs that each has left the cache before its next turn.
  constexpr Index cache_bytes = Index{256} << 20U;
  constexpr Index most_copies = 64;
  const Conditions plain;
  device_->enter(0);
  const Index input_bytes = problem[spec(problem.op).inputs.front().name].byte_count();
  std::vector<StagedCall> calls{stage(problem, plain, {}, nullptr)};
  while (std::ssize(calls) < std::min(cache_bytes / std::max<Index>(input_bytes, 1) + 1, most_copies)) {
    StagedCall copy = stage(problem, plain, {}, nullptr);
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
