// The module `_files`: all of the package that needs HDF5.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include "cases/files/document.h"
#include "cases/files/names.h"
#include "python/arrays.h"

namespace losscheck::python {
namespace {

void save(const std::filesystem::path& path, const ForeignArrays& arrays, const Attributes& attributes) {
  const nanobind::gil_scoped_release unlocked;
  Document document;
  document.attributes = attributes;
  for (const auto& [name, array] : arrays) document.arrays[name] = to_tensor(name, array);
  replace_file(path, to_hdf5(document));
}

}  // namespace
}  // namespace losscheck::python

NB_MODULE(_files, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  losscheck::python::raise_input_errors_as_value_errors();
  module.def("save", &losscheck::python::save);
  module.def("names_of", &losscheck::names_of);
}
