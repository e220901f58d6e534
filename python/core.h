#pragma once

#include <nanobind/nanobind.h>

/// The parts of the module `_core`. losscheck/_core.pyi lists what they define.
namespace losscheck::python {

void define_tables(nanobind::module_& module);
void define_reference(nanobind::module_& module);
void define_solve(nanobind::module_& module);
void define_kernels(nanobind::module_& module);

}  // namespace losscheck::python
