#include "harness/specimens/faults.h"

#include <algorithm>

namespace losscheck {

const std::vector<Fault>& all_faults() {
  static const std::vector<Fault> table = [] {
    std::vector<Fault> faults;
    for (const auto part : {arithmetic_faults, system_faults, kernel_faults})
      std::ranges::move(part(), std::back_inserter(faults));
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
