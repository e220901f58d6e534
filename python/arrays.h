#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>

#include "cases/problem.h"

/// Arrays cross to and from Python through DLPack, so that nothing here links against PyTorch.
namespace losscheck::python {

using Foreign = nanobind::ndarray<nanobind::ro>;
using ForeignArrays = std::map<std::string, Foreign>;

[[nodiscard]] Dtype dtype_of(const std::string& name, const Foreign& array);
/// Shares a host array's memory if that is row-major, and copies it if not.
[[nodiscard]] Tensor to_tensor(const std::string& name, const Foreign& array);
[[nodiscard]] nanobind::ndarray<nanobind::numpy> to_numpy(const Tensor& tensor);

/// The op's inputs among `arrays`, with their shapes checked. Without `with_values`, only the integers that
/// are on the host have elements.
[[nodiscard]] Problem to_problem(const std::string& op, const ForeignArrays& arrays, const Attributes& options,
                                 bool with_values);

/// Defines the functions that call the kernels.
void define_cuda(nanobind::module_& module);

}  // namespace losscheck::python
