#include "python/core.h"

#include "python/arrays.h"

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace losscheck::python;
  raise_input_errors_as_value_errors();
  module.attr("version") = LOSSCHECK_VERSION;
  define_tables(module);
  define_reference(module);
  define_solve(module);
  define_kernels(module);
}
