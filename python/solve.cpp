// losscheck.reference: the right answer to a problem that may have a boundary, packed logits and a reduction.
#include <numeric>
#include <optional>

#include "cases/errors.h"
#include "cases/files/boundary.h"
#include "cases/files/packing.h"
#include "cases/files/reduction.h"
#include "python/arrays.h"
#include "python/core.h"
#include "reference/reference.h"

namespace losscheck::python {
namespace {

namespace nb = nanobind;

/// A packed gradient for packed logits, and one loss under a reduction.
Arrays answer_as_given(Problem problem, Reduction reduction, bool occupancies) {
  std::optional<Packing> packing;
  if (has_packed_logits(problem)) {
    packing.emplace(problem);
    problem.inputs[names::logits] = packing->unpack(problem[names::logits]);
  }
  count_blank_from_end(problem);
  validate(problem);

  std::vector<double> weights;
  if (reduction != Reduction::none) {
    if (!spec(problem.op).is_loss()) refuse("reduction has no meaning for ", spec(problem.op).name);
    weights = reduction_weights(problem, reduction);
    weigh_sequences(problem, weights, Dtype::float64);
  }
  const reference::Request request{.gradient = true, .occupancies = occupancies, .gradient_dtype = Dtype::float64};
  Arrays outputs = reference::evaluate(problem, request).outputs;

  if (packing) outputs[names::grad] = packing->pack(outputs.at(names::grad));
  if (reduction != Reduction::none) {
    const std::vector<double> losses = outputs.at(names::loss).values();
    const double reduced = std::inner_product(losses.begin(), losses.end(), weights.begin(), 0.0);
    outputs[names::loss] = Tensor::of(Dtype::float64, {}, {reduced});
  }
  return outputs;
}

Arrays answer_to(const std::string& op, const ForeignArrays& arrays, const Attributes& options, Reduction reduction,
                 bool occupancies) {
  Problem problem = to_unchecked_problem(op, arrays, options, Elements::all);
  const auto rows = arrays.find(Boundary::standard_name);
  if (rows == arrays.end()) return answer_as_given(problem, reduction, occupancies);

  if (!spec(problem.op).takes(names::input_lengths)) refuse(rows->first, " has no meaning for ", op);
  const Boundary boundary(rows->first, to_tensor(rows->first, rows->second));
  boundary.supply_lengths(problem.inputs);
  boundary.require_agreement(problem.inputs);
  Arrays outputs;
  boundary.explaining_lengths([&] { outputs = answer_as_given(problem, reduction, occupancies); });
  return outputs;
}

nb::dict solve(const std::string& op, const ForeignArrays& arrays, const Attributes& options,
               const std::string& reduction, bool occupancies) {
  Arrays outputs;
  {
    const nb::gil_scoped_release unlocked;
    outputs = answer_to(op, arrays, options, parse_reduction(reduction), occupancies);
  }
  return to_numpy(outputs);
}

}  // namespace

void define_solve(nb::module_& module) { module.def("solve", &solve); }

}  // namespace losscheck::python
