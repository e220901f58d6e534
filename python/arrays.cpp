#include "python/arrays.h"

#include <climits>

#include "cases/errors.h"

namespace losscheck::python {
namespace {

namespace nb = nanobind;

nb::dlpack::dtype dlpack_type(Dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = Code::Float;
  if (is_integer(dtype)) code = Code::Int;
  if (dtype == Dtype::bfloat16) code = Code::Bfloat;
  const auto bits = static_cast<std::uint8_t>(CHAR_BIT * facts(dtype).bytes);
  return {.code = static_cast<std::uint8_t>(code), .bits = bits, .lanes = 1};
}

Shape shape_of(const Foreign& array) { return {array.shape_ptr(), array.shape_ptr() + array.ndim()}; }

bool is_on_host(const Foreign& array) { return array.device_type() == nb::device::cpu::value; }

}  // namespace

Dtype dtype_of(const std::string& name, const Foreign& array) {
  for (const Dtype dtype :
       {Dtype::float32, Dtype::int32, Dtype::int64, Dtype::float64, Dtype::float16, Dtype::bfloat16}) {
    if (array.dtype() == dlpack_type(dtype)) return dtype;
  }
  refuse(name, " has an unsupported dtype; expected floats of 16 to 64 bits, int32 or int64");
}

Tensor to_tensor(const std::string& name, const Foreign& array) {
  if (!is_on_host(array)) refuse(name, " is not in host memory");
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

nb::dict to_numpy(const Arrays& arrays) {
  nb::dict result;
  for (const auto& [name, tensor] : arrays) result[name.c_str()] = to_numpy(tensor);
  return result;
}

Options to_options(const Attributes& settings) {
  Options options;
  for (const auto& [name, value] : settings) set_option(options, name, value);
  return options;
}

Problem to_unchecked_problem(const std::string& op, const ForeignArrays& arrays, const Attributes& options,
                             Elements elements) {
  Problem problem{.op = parse_op(op), .options = to_options(options), .inputs = {}};
  for (const ArraySpec& input : spec(problem.op).inputs) {
    const auto found = arrays.find(input.name);
    if (found == arrays.end()) continue;
    const auto& [name, array] = *found;
    const bool is_read = elements == Elements::all || (input.role == Role::integer && is_on_host(array));
    problem.inputs[name] = is_read ? to_tensor(name, array) : Tensor(dtype_of(name, array), shape_of(array), nullptr);
  }
  return problem;
}

Problem to_problem(const std::string& op, const ForeignArrays& arrays, const Attributes& options, Elements elements) {
  Problem problem = to_unchecked_problem(op, arrays, options, elements);
  count_blank_from_end(problem);
  validate_shapes(problem);
  return problem;
}

void raise_input_errors_as_value_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const InputError& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    }
  });
}

}  // namespace losscheck::python
