#include "harness/specimens/specimen.h"

#include <algorithm>

#include "cases/errors.h"
#include "cases/transform.h"
#include "harness/candidates/native.h"
#include "kernels/device/failure.h"

namespace losscheck {
namespace {

RawArrays raw_arrays(const StagedCall& call) {
  RawArrays arrays;
  for (const auto& [name, buffer] : call.buffers)
    arrays[name] = {.data = buffer->data(), .dtype = buffer->dtype, .shape = buffer->shape, .strides = buffer->strides};
  return arrays;
}

Problem read_problem(const StagedCall& call) {
  Problem problem = call.problem;
  for (auto& [name, tensor] : problem.inputs) tensor = call[name].download();
  return problem;
}

void write_output(const Tampering& run, const std::string& name, const Buffer& buffer) {
  Tensor values = run.outputs.at(name).as(buffer.dtype);
  const Index bytes = facts(buffer.dtype).bytes;
  if (!run.writes_padding && name == names::grad) {
    const Tensor old = buffer.download();
    for_each_padding(run.problem, *spec(run.problem.op).find(name), [&](Index first, Index count) {
      std::copy_n(old.data() + first * bytes, count * bytes, values.data() + first * bytes);
    });
  }
  copy_strided(buffer.shape, bytes, values.data(), dense_strides(buffer.shape), buffer.data(), buffer.strides);
}

/// The textbook on the emulated device's buffers, as a plug-in would get them.
class Specimen final : public NativeCandidate {
 public:
  explicit Specimen(const Fault* fault)
      : NativeCandidate(kernels::open_emulator()), fault_(fault == nullptr ? Fault() : *fault) {
    traits_.spec = fault == nullptr ? "textbook" : "fault:" + fault->name;
    traits_.promises = {Promise::checks_input};
    traits_.reentrant = fault == nullptr;
  }

 private:
  [[nodiscard]] std::set<std::string> accept(const Problem& problem, const Conditions& conditions) const override {
    if (conditions.layout == Layout::in_place) throw Declined{Outcome::Kind::unsupported, "this layout"};
    return optional_outputs(problem);
  }
  [[nodiscard]] std::size_t workspace_bytes(const StagedCall& /*call*/) const override { return sizeof(double); }

  void compute(const StagedCall& call) override {
    const RawArrays arrays = raw_arrays(call);
    const Problem given = read_problem(call);
    Tampering run{.arrays = arrays, .given = given, .problem = read_problem(call), .outputs = {}};
    try {
      if (fault_.before) fault_.before(run);
      validate(run.problem);
      run.outputs = textbook(run.problem, fault_.quirk, arrays.contains(names::alpha));
      if (fault_.after) fault_.after(run);
    } catch (const InputError& error) {
      throw Declined{Outcome::Kind::error, error.what()};
    } catch (const kernels::DeviceError& error) {
      throw Declined{Outcome::Kind::error, error.reason};
    }
    for (const auto& [name, buffer] : call.buffers) {
      if (run.outputs.contains(name)) write_output(run, name, *buffer);
    }
  }

  Fault fault_;
};

}  // namespace

std::unique_ptr<Candidate> make_specimen(const Fault* fault) { return std::make_unique<Specimen>(fault); }

}  // namespace losscheck
