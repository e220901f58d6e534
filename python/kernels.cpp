// binding::Plan on DLPack arrays. A set of kernels travels through Python as a capsule that points to its Api.
#include "binding/plan.h"
#include "python/arrays.h"
#include "python/core.h"

namespace losscheck::python {
namespace {

namespace nb = nanobind;

// What Python passes among an op's arrays.
constexpr const char* workspace_name = "workspace";  // Bytes.
constexpr const char* status_name = "status";        // [B] int32.

/// Arrays that have crossed from Python. A crossing costs time, so a plan and its forward step share one.
struct DeviceArrays {
  ForeignArrays by_name;

  void add(ForeignArrays more) { by_name.merge(more); }
};

const kernels::Api& api_in(const nb::capsule& capsule) { return *static_cast<const kernels::Api*>(capsule.data()); }

binding::Plan plan_loss(const nb::capsule& api, const std::string& op, const DeviceArrays& inputs,
                        const Attributes& options, bool loss_only) {
  const Problem problem = to_problem(op, inputs.by_name, options, Elements::host_integers);
  const binding::Description description{.op = problem.op,
                                         .dtype = problem.dtype(),
                                         .sizes = problem.sizes(),
                                         .options = problem.options,
                                         .loss_only = loss_only,
                                         .log_probabilities = true};
  return {api_in(api), description};
}

/// The package runs a pruning step on only some of its inputs, so the caller gives the sizes.
binding::Plan plan_pruning(const nb::capsule& api, const std::string& op, const Attributes& options, Index batch,
                           Index frames, Index width, Index symbols, Index classes) {
  const Sizes sizes{.batch = batch, .frames = frames, .symbols = symbols, .classes = classes, .width = width};
  return {api_in(api), {.op = parse_op(op), .sizes = sizes, .options = to_options(options)}};
}

struct Arguments {
  binding::Views views;
  binding::Launch launch;
};

Arguments to_arguments(const DeviceArrays& arrays, std::uintptr_t stream) {
  Arguments arguments;
  arguments.launch.stream = reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr)
  for (const auto& [name, array] : arrays.by_name) {
    void* data = const_cast<void*>(array.data());
    if (name == workspace_name) {
      arguments.launch.workspace = {.data = data, .bytes = array.nbytes()};
    } else if (name == status_name) {
      arguments.launch.status = static_cast<std::int32_t*>(data);
    } else {
      arguments.views[name] = {.data = data, .dtype = dtype_of(name, array), .strides = array.stride_ptr()};
    }
  }
  return arguments;
}

void forward(const binding::Plan& plan, const DeviceArrays& arrays, std::uintptr_t stream) {
  const nb::gil_scoped_release unlocked;
  const auto [views, launch] = to_arguments(arrays, stream);
  plan.forward(views, launch);
  plan.read_stages(views, launch);
}

void backward(const binding::Plan& plan, const DeviceArrays& arrays, std::uintptr_t stream) {
  const nb::gil_scoped_release unlocked;
  const auto [views, launch] = to_arguments(arrays, stream);
  plan.backward(views, launch);
}

void raise_device_failures_as_cuda_errors(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const binding::DeviceFailure& failure) {
    PyErr_Format(PyExc_RuntimeError, "CUDA: %s", failure.what());
  }
}

}  // namespace

void define_kernels(nb::module_& module) {
#ifdef LOSSCHECK_HAS_CUDA
  module.attr("has_cuda") = true;
  module.attr("cuda_api") = nb::capsule(&kernels::on_cuda::api());
#else
  module.attr("has_cuda") = false;
  module.attr("cuda_api") = nb::none();
#endif
  nb::register_exception_translator(raise_device_failures_as_cuda_errors);
  // Autograd keeps a plan for as long as its loss, and may not have let go of it when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::class_<DeviceArrays>(module, "Arrays").def(nb::init<ForeignArrays>()).def("add", &DeviceArrays::add);
  nb::class_<binding::Plan>(module, "Plan")
      .def("workspace_bytes", &binding::Plan::workspace_bytes)
      .def("forward", &forward)
      .def("backward", &backward);
  module.def("plan_loss", &plan_loss);
  module.def("plan_pruning", &plan_pruning, nb::arg("api"), nb::arg("op"), nb::arg("options"), nb::arg("batch"),
             nb::arg("frames"), nb::arg("width"), nb::arg("symbols"), nb::arg("classes"));
}

}  // namespace losscheck::python
