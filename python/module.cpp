#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>
#include <tbb/task_arena.h>

#include <cmath>

#include "cases/errors.h"
#include "cases/files/document.h"
#include "cases/transform.h"
#include "python/arrays.h"
#include "reference/reference.h"

namespace losscheck::python {
namespace {

namespace nb = nanobind;

/// Empties the sequences whose labels, lengths or ranges are out of bounds, as the kernels do, and lists them.
std::vector<Index> empty_bad_sequences(Problem& problem) {
  std::vector<Index> bad;
  Problem integers = problem;
  const Index batch = problem.sizes().batch;
  std::erase_if(integers.inputs, [](const auto& entry) { return !is_integer(entry.second.dtype()); });
  for (Index b = 0; b < batch; ++b) {
    Problem one = select_sequences(integers, {b});
    for (const auto& [name, tensor] : problem.inputs) {
      Shape shape = tensor.shape();
      shape[0] = 1;
      one.inputs.emplace(name, Tensor(tensor.dtype(), shape, nullptr));
    }
    try {
      validate(one);
    } catch (const InputError&) {
      bad.push_back(b);
    }
  }
  for (const char* name : {"input_lengths", "target_lengths"}) {
    Tensor& lengths = problem.inputs[name] = problem[name].clone();
    for (const Index b : bad) lengths.set(b, 0);
  }
  return bad;
}

nb::dict evaluate(const std::string& op, const ForeignArrays& arrays, const Attributes& options,
                  const std::string& gradient_dtype, bool occupancies, bool nan_on_bad_input, int threads) {
  Arrays outputs;
  {
    const nb::gil_scoped_release unlocked;
    Problem problem = to_problem(op, arrays, options, true);
    const bool lenient = nan_on_bad_input && spec(problem.op).is_loss();
    const std::vector<Index> bad = lenient ? empty_bad_sequences(problem) : std::vector<Index>();
    if (!lenient || problem.sizes().batch == 0) validate(problem);
    const reference::Request request{
        .gradient = !gradient_dtype.empty(),
        .occupancies = occupancies,
        .gradient_dtype = gradient_dtype.empty() ? working_dtype(problem.dtype()) : parse_real_dtype(gradient_dtype)};
    thread_local std::map<int, tbb::task_arena> arenas;
    tbb::task_arena& arena =
        arenas.try_emplace(threads, threads > 0 ? threads : tbb::this_task_arena::max_concurrency()).first->second;
    outputs = arena.execute([&] { return reference::evaluate(problem, request).outputs; });
    for (const Index b : bad) outputs.at("loss").set(b, std::nan(""));
  }
  nb::dict result;
  for (const auto& [name, tensor] : outputs) result[name.c_str()] = to_numpy(tensor);
  return result;
}

/// The integer inputs are on the host, and only the shapes of the others are read.
void validate_integers(const std::string& op, const ForeignArrays& arrays, const Attributes& options) {
  validate(to_problem(op, arrays, options, false));
}

Index range_width(const ForeignArrays& lengths, Index symbols, const Attributes& options) {
  Problem problem{Op::prune_ranges, {}, {{"blank_occupancy", Tensor(Dtype::float32, {0, 0, symbols + 1})}}};
  for (const auto& [name, array] : lengths) problem.inputs[name] = to_tensor(name, array);
  for (const auto& [name, value] : options) set_option(problem.options, name, value);
  validate_options(problem.op, problem.options);
  return pruning_width(problem);
}

void save(const std::filesystem::path& path, const ForeignArrays& arrays, const Attributes& attributes) {
  const nb::gil_scoped_release unlocked;
  Document document{attributes, {}, {}};
  for (const auto& [name, array] : arrays) document.arrays[name] = to_tensor(name, array);
  replace_file(path, to_hdf5(document));
}

}  // namespace
}  // namespace losscheck::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace losscheck;
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const InputError& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    }
  });
  module.attr("version") = LOSSCHECK_VERSION;
  module.def("option_names", &option_names);
  module.def("evaluate", &python::evaluate);
  module.def("validate", &python::validate_integers);
  module.def("range_width", &python::range_width);
  module.def("save", &python::save);
  python::define_cuda(module);
}
