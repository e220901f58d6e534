// The reference and the validation of problems, on host arrays.
#include "reference/reference.h"

#include <tbb/task_arena.h>

#include <cmath>

#include "cases/errors.h"
#include "cases/transform.h"
#include "python/arrays.h"
#include "python/core.h"

namespace losscheck::python {
namespace {

namespace nb = nanobind;

/// One sequence as a problem that is good only for `validate`: its real inputs have no elements, to save their copy.
Problem integers_of_sequence(const Problem& problem, Index sequence) {
  Problem integers = problem;
  std::erase_if(integers.inputs, [](const auto& entry) { return !is_integer(entry.second.dtype()); });
  Problem one = select_sequences(integers, {sequence});
  for (const auto& [name, tensor] : problem.inputs) {
    if (is_integer(tensor.dtype())) continue;
    Shape shape = tensor.shape();
    shape[0] = 1;
    one.inputs[name] = Tensor(tensor.dtype(), shape, nullptr);
  }
  return one;
}

/// Empties the sequences whose labels, lengths or ranges are out of bounds, as the kernels do, and lists them.
std::vector<Index> empty_bad_sequences(Problem& problem) {
  std::vector<Index> bad;
  const Index batch = problem.sizes().batch;
  for (Index b = 0; b < batch; ++b) {
    try {
      validate(integers_of_sequence(problem, b));
    } catch (const InputError&) {
      bad.push_back(b);
    }
  }
  for (const char* name : {names::input_lengths, names::target_lengths}) {
    Tensor lengths = problem[name].clone();
    for (const Index b : bad) lengths.set(b, 0);
    problem.inputs[name] = lengths;
  }
  return bad;
}

tbb::task_arena& arena_with(int threads) {
  thread_local std::map<int, tbb::task_arena> arenas;
  return arenas.try_emplace(threads, threads).first->second;
}

/// An empty `gradient_dtype` asks for no gradient. The loss is what the kernels give the package: it does not go
/// negative by rounding, and it can overflow.
nb::dict evaluate(const std::string& op, const ForeignArrays& arrays, const Attributes& options,
                  const std::string& gradient_dtype, bool occupancies, bool nan_on_bad_input, int threads) {
  Arrays outputs;
  {
    const nb::gil_scoped_release unlocked;
    Problem problem = to_problem(op, arrays, options, Elements::all);
    std::vector<Index> bad;
    if (nan_on_bad_input && problem.has_lengths() && problem.sizes().batch > 0) {
      bad = empty_bad_sequences(problem);
    } else {
      validate(problem);
    }
    const Dtype working = working_dtype(problem.dtype());
    const reference::Request request{
        .gradient = !gradient_dtype.empty(),
        .occupancies = occupancies,
        .gradient_dtype = gradient_dtype.empty() ? working : parse_real_dtype(gradient_dtype),
        .log_probabilities = true,
        .largest_loss = facts(working).largest};
    outputs = arena_with(threads).execute([&] { return reference::evaluate(problem, request).outputs; });
    if (spec(problem.op).is_loss()) {
      for (const Index b : bad) outputs.at(names::loss).set(b, std::nan(""));
    }
  }
  return to_numpy(outputs);
}

/// The integer inputs are on the host, and only the shapes of the others are read. Returns R, or 0 if the op has none.
Index validate_integers(const std::string& op, const ForeignArrays& arrays, const Attributes& options) {
  const Problem problem = to_problem(op, arrays, options, Elements::host_integers);
  validate(problem);
  return problem.sizes().width;
}

}  // namespace

void define_reference(nb::module_& module) {
  module.def("evaluate", &evaluate, nb::arg("op"), nb::arg("arrays"), nb::arg("options"), nb::arg("gradient_dtype"),
             nb::arg("occupancies"), nb::arg("nan_on_bad_input"), nb::arg("threads"));
  module.def("validate", &validate_integers);
}

}  // namespace losscheck::python
