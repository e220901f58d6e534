#include "python/arrays.h"

namespace losscheck::python {

void define_cuda(nanobind::module_& module) { module.attr("has_cuda") = false; }

}  // namespace losscheck::python
