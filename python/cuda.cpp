#include <nanobind/stl/optional.h>

#include "cases/errors.h"
#include "harness/candidates/kernel_problem.h"
#include "python/arrays.h"

namespace losscheck::python {
namespace {

namespace nb = nanobind;

void require_ok(losscheck_result result) {
  if (result.code == LOSSCHECK_BAD_ARGUMENT) refuse(result.argument, " ", result.reason);
  if (result.code != LOSSCHECK_OK) throw std::runtime_error(std::string("CUDA: ") + result.reason);
}

losscheck_array array_of(const ForeignArrays& arrays, const char* name) {
  const auto found = arrays.find(name);
  if (found == arrays.end()) return {nullptr, LOSSCHECK_FLOAT32, nullptr};
  return {const_cast<void*>(found->second.data()), static_cast<losscheck_dtype>(dtype_of(name, found->second)),
          found->second.stride_ptr()};
}

void* as_stream(std::uintptr_t handle) { return reinterpret_cast<void*>(handle); }  // NOLINT(performance-no-int-to-ptr)

/// A loss on device arrays, from its forward call to its backward one. The caller keeps the arrays alive.
class DeviceLoss {
 public:
  DeviceLoss(const std::string& op, const ForeignArrays& inputs, const Attributes& options, bool loss_only) {
    const Problem shapes = to_problem(op, inputs, options, false);
    problem_ = kernel_problem(shapes.op, shapes.sizes(), shapes.options, [&](const char* name) {
      losscheck_array array = array_of(inputs, name);
      if (array.strides != nullptr)
        array.strides = strides_.emplace_back(array.strides, array.strides + inputs.at(name).ndim()).data();
      return array;
    });
    problem_.loss_only = loss_only ? 1 : 0;
    require_ok(losscheck_workspace_size(&problem_, &workspace_bytes));
  }
  DeviceLoss(const DeviceLoss&) = delete;
  DeviceLoss& operator=(const DeviceLoss&) = delete;

  void forward(const ForeignArrays& arrays, std::uintptr_t stream) const {
    const nb::gil_scoped_release unlocked;
    require_ok(losscheck_forward(&problem_, array_of(arrays, "loss").data,
                                 static_cast<std::int32_t*>(array_of(arrays, "status").data), workspace(arrays),
                                 as_stream(stream)));
    for (const auto& [name, stage] : kernel_stages) {
      if (arrays.contains(name))
        require_ok(
            losscheck_read_stage(&problem_, stage, array_of(arrays, name).data, workspace(arrays), as_stream(stream)));
    }
  }

  void backward(const ForeignArrays& arrays, std::uintptr_t stream) const {
    const nb::gil_scoped_release unlocked;
    // Autograd may have moved the saved inputs since the forward call, to the host and back.
    losscheck_problem problem = problem_;
    problem.logits = array_of(arrays, "logits");
    problem.am = array_of(arrays, "am");
    problem.lm = array_of(arrays, "lm");
    require_ok(losscheck_backward(&problem, array_of(arrays, "grad_loss"),
                                  array_of(arrays, problem.op == LOSSCHECK_RNNT_SIMPLE ? "grad_am" : "grad"),
                                  array_of(arrays, "grad_lm"), workspace(arrays), as_stream(stream)));
  }

  std::size_t workspace_bytes = 0;

 private:
  static losscheck_workspace workspace(const ForeignArrays& arrays) {
    return {const_cast<void*>(arrays.at("workspace").data()), arrays.at("workspace").nbytes()};
  }

  std::vector<Shape> strides_;
  losscheck_problem problem_{};
};

/// The pruning steps, whose sizes follow from the ranges and from an array with U + 1 positions.
losscheck_problem pruning_problem(const ForeignArrays& arrays, Index symbols, Index classes, bool regular) {
  const Foreign& ranges = arrays.at("ranges");
  const Sizes sizes{ranges.shape_ptr()[0], ranges.shape_ptr()[1], symbols, classes, ranges.shape_ptr()[2], 0};
  return kernel_problem(Op::prune_gather, sizes, {.rnnt_type = regular ? Topology::regular : Topology::modified},
                        [&](const char* name) { return array_of(arrays, name); });
}

void prune_ranges(const ForeignArrays& arrays, bool regular, std::uintptr_t stream) {
  const nb::gil_scoped_release unlocked;
  const losscheck_problem problem = pruning_problem(arrays, arrays.at("symbol_occupancy").shape_ptr()[2], 0, regular);
  require_ok(losscheck_prune_ranges(&problem, array_of(arrays, "symbol_occupancy"), array_of(arrays, "blank_occupancy"),
                                    nullptr, as_stream(stream)));
}

void gather(const ForeignArrays& arrays, std::uintptr_t stream) {
  const nb::gil_scoped_release unlocked;
  const bool backward = arrays.contains("grad_lm");
  const Foreign& lm = arrays.at(backward ? "grad_lm" : "lm");
  const losscheck_problem problem = pruning_problem(arrays, lm.shape_ptr()[1] - 1, lm.shape_ptr()[2], true);
  require_ok(backward
                 ? losscheck_gather_backward(&problem, {}, array_of(arrays, "grad_lm_pruned"), {},
                                             array_of(arrays, "grad_lm"), as_stream(stream))
                 : losscheck_gather(&problem, {}, array_of(arrays, "lm_pruned"),
                                    static_cast<std::int32_t*>(array_of(arrays, "status").data), as_stream(stream)));
}

}  // namespace

void define_cuda(nb::module_& module) {
  module.attr("has_cuda") = true;
  nb::class_<DeviceLoss>(module, "DeviceLoss")
      .def(nb::init<const std::string&, const ForeignArrays&, const Attributes&, bool>())
      .def_ro("workspace_bytes", &DeviceLoss::workspace_bytes)
      .def("forward", &DeviceLoss::forward)
      .def("backward", &DeviceLoss::backward);
  module.def("prune_ranges", &prune_ranges);
  module.def("gather", &gather);
}

}  // namespace losscheck::python
