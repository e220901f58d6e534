#include <algorithm>

#include "cases/errors.h"
#include "cases/transform.h"
#include "harness/specimens/faults.h"

namespace losscheck {
namespace {

/// The textbook on raw host buffers, as a plug-in would get them.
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
    Tampering run{call, call.problem, call.problem, {}};
    for (auto& [name, tensor] : run.problem.inputs) tensor = call[name].download();
    if (fault_.before) fault_.before(run);
    try {
      validate(run.problem);
    } catch (const InputError& error) {
      throw Declined{Outcome::Kind::error, error.what()};
    }
    run.outputs = textbook(run.problem, fault_.quirk, call.conditions.stages);
    if (fault_.after) fault_.after(run);
    for (auto& [name, values] : run.outputs) {
      if (call.buffers.contains(name)) write(run, name, values.as(call[name].dtype));
    }
  }

  static void write(const Tampering& run, const std::string& name, Tensor values) {
    const Buffer& buffer = run.call[name];
    const Index bytes = facts(buffer.dtype).bytes;
    if (!run.writes_padding && name == names::grad) {
      const Tensor old = buffer.download();
      for_each_padding(run.problem, *spec(run.problem.op).find(name), [&](Index first, Index count) {
        std::copy_n(old.data() + first * bytes, count * bytes, values.data() + first * bytes);
      });
    }
    copy_strided(buffer.shape, bytes, values.data(), dense_strides(buffer.shape), buffer.data(), buffer.strides);
  }

  Fault fault_;
};

}  // namespace

std::unique_ptr<Candidate> make_specimen(const Fault* fault) { return std::make_unique<Specimen>(fault); }

const std::vector<Fault>& all_faults() {
  static const std::vector<Fault> table = [] {
    std::vector<Fault> faults = arithmetic_faults();
    std::ranges::move(system_faults(), std::back_inserter(faults));
    return faults;
  }();
  return table;
}

void for_each_loss(const Tampering& run, const std::function<void(Index)>& visit) {
  if (!spec(run.given.op).is_loss()) return;
  for (Index b = 0, batch = run.given.sizes().batch; b < batch; ++b) visit(b);
}

void change_gradient(Tampering& run, Index b, const std::function<double(double)>& change) {
  for (auto& [name, tensor] : run.outputs) {
    const Index count = spec(run.given.op).find(name)->role == Role::gradient ? tensor.size() / tensor.shape()[0] : 0;
    for (Index i = b * count; i < (b + 1) * count; ++i) tensor.set(i, change(tensor.get(i)));
  }
}

void change_loss(Tampering& run, Index b, const std::function<double(double)>& change) {
  run.outputs.at(names::loss).set(b, change(run.outputs.at(names::loss).get(b)));
}

}  // namespace losscheck
