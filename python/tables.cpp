// The descriptors of the ops and the rows of the options, as plain Python data.
#include <nanobind/stl/string.h>

#include <algorithm>

#include "cases/ops.h"
#include "python/core.h"

namespace losscheck::python {
namespace {

namespace nb = nanobind;

const char* name_of(Role role) {
  switch (role) {
    case Role::data: return "data";
    case Role::weights: return "weights";
    case Role::integer: return "integer";
    case Role::loss: return "loss";
    case Role::gradient: return "gradient";
    case Role::occupancy: return "occupancy";
    case Role::copy: return "copy";
    case Role::stage: return "stage";
  }
  return "";
}

nb::list describe(const std::vector<ArraySpec>& arrays) {
  nb::list rows;
  for (const ArraySpec& array : arrays) {
    nb::dict row;
    row["name"] = array.name;
    row["axes"] = to_string(array.axes);
    row["role"] = name_of(array.role);
    row["gradient_of"] = array.gradient_of;
    rows.append(row);
  }
  return rows;
}

nb::dict describe(const OpSpec& op) {
  nb::dict row;
  row["inputs"] = describe(op.inputs);
  row["outputs"] = describe(op.outputs);
  row["is_loss"] = op.is_loss();
  return row;
}

nb::dict describe(const OptionSpec& option) {
  nb::dict row;
  row["is_text"] = std::holds_alternative<Topology Options::*>(option.field);
  row["couples_batch"] = std::ranges::count(option.switches_off, Law::independent_sequences) > 0;
  return row;
}

template <typename Spec>
nb::dict by_name(const std::vector<Spec>& table) {
  nb::dict rows;
  for (const Spec& row : table) rows[row.name.c_str()] = describe(row);
  return rows;
}

}  // namespace

void define_tables(nb::module_& module) {
  module.attr("ops") = by_name(all_ops());
  module.attr("options") = by_name(all_options());
}

}  // namespace losscheck::python
