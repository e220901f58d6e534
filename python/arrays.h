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
[[nodiscard]] nanobind::dict to_numpy(const Arrays& arrays);

[[nodiscard]] Options to_options(const Attributes& settings);

/// Which inputs bring their elements into a problem. The others bring only their dtypes and shapes.
enum class Elements { all, host_integers };
/// The op's inputs among `arrays`, as they are.
[[nodiscard]] Problem to_unchecked_problem(const std::string& op, const ForeignArrays& arrays,
                                           const Attributes& options, Elements elements);
/// The same, with their shapes checked and the blank counted from the start.
[[nodiscard]] Problem to_problem(const std::string& op, const ForeignArrays& arrays, const Attributes& options,
                                 Elements elements);

void raise_input_errors_as_value_errors();

}  // namespace losscheck::python
