#include "python/arrays.h"

#include "cases/errors.h"

namespace losscheck::python {
namespace {

namespace nb = nanobind;

nb::dlpack::dtype dlpack_type(Dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = is_integer(dtype) ? Code::Int : dtype == Dtype::bfloat16 ? Code::Bfloat : Code::Float;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * facts(dtype).bytes), 1};
}

Shape shape_of(const Foreign& array) { return {array.shape_ptr(), array.shape_ptr() + array.ndim()}; }

}  // namespace

Dtype dtype_of(const std::string& name, const Foreign& array) {
  for (const Dtype dtype :
       {Dtype::float32, Dtype::int32, Dtype::int64, Dtype::float64, Dtype::float16, Dtype::bfloat16}) {
    if (array.dtype() == dlpack_type(dtype)) return dtype;
  }
  refuse(name, " has an unsupported dtype; expected floats of 16 to 64 bits, int32 or int64");
}

Tensor to_tensor(const std::string& name, const Foreign& array) {
  if (array.device_type() != nb::device::cpu::value) refuse(name, " is not in host memory");
  const Dtype dtype = dtype_of(name, array);
  const Shape shape = shape_of(array);
  const Shape strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  // The caller's array outlives the call, so the tensor need not own it.
  if (strides == dense_strides(shape))
    return {dtype, shape, {std::shared_ptr<void>(), const_cast<void*>(array.data())}};
  Tensor copy(dtype, shape);
  copy_strided(shape, facts(dtype).bytes, static_cast<const std::byte*>(array.data()), strides, copy.data(),
               dense_strides(shape));
  return copy;
}

nb::ndarray<nb::numpy> to_numpy(const Tensor& tensor) {
  auto* kept = new Tensor(tensor);
  const nb::capsule owner(kept, [](void* released) noexcept { delete static_cast<Tensor*>(released); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return {kept->data(), shape.size(), shape.data(), owner, nullptr, dlpack_type(tensor.dtype())};
}

Problem to_problem(const std::string& op, const ForeignArrays& arrays, const Attributes& options, bool with_values) {
  Problem problem{parse_op(op), {}, {}};
  for (const auto& [name, value] : options) set_option(problem.options, name, value);
  for (const ArraySpec& input : spec(problem.op).inputs) {
    const auto found = arrays.find(input.name);
    if (found == arrays.end()) continue;
    const auto& [name, array] = *found;
    const bool is_read = with_values || (input.role == Role::integer && array.device_type() == nb::device::cpu::value);
    problem.inputs[name] = is_read ? to_tensor(name, array) : Tensor(dtype_of(name, array), shape_of(array), nullptr);
  }
  const Index blank = problem.options.blank;
  problem.options.blank = std::max<Index>(blank, 0);
  validate_shapes(problem);
  if (blank >= 0) return problem;
  const Index classes = problem.sizes().classes;
  problem.options.blank = blank >= -classes ? classes + blank : blank;
  validate_shapes(problem);
  return problem;
}

}  // namespace losscheck::python
