#include "cases/files/boundary.h"

#include <array>
#include <utility>

namespace losscheck {
namespace {

constexpr Index boundary_columns = 4;
constexpr std::array<Index, 2> start_columns{0, 1};
constexpr std::array<std::pair<const char*, Index>, 2> length_columns{
    {{names::target_lengths, 2}, {names::input_lengths, 3}}};

}  // namespace

Boundary::Boundary(std::string name, Tensor rows) : name_(std::move(name)), rows_(std::move(rows)) {
  if (rows_.shape().size() != 2 || rows_.shape()[1] != boundary_columns)
    refuse(name_, " has shape ", to_string(rows_.shape()), "; expected [B, 4], with rows ", row_form);
  if (!is_integer(rows_.dtype())) refuse(name_, " is ", facts(rows_.dtype()).name, "; expected integers");
  for (Index b = 0; b < batch(); ++b) {
    for (const Index column : start_columns) {
      if (at(b, column) == 0) continue;
      refuse(name_, "[", b, ", ", column, "] is ", at(b, column),
             "; expected 0, since a sequence starts at its first symbol and frame: rows are ", row_form);
    }
  }
}

Index Boundary::at(Index sequence, Index column) const { return rows_.integer(sequence * boundary_columns + column); }

void Boundary::supply_lengths(Arrays& inputs) const {
  for (const auto& [name, column] : length_columns) {
    Tensor lengths(Dtype::int64, {batch()});
    for (Index b = 0; b < batch(); ++b) lengths.set(b, static_cast<double>(at(b, column)));
    inputs.try_emplace(name, lengths);
  }
}

void Boundary::require_agreement(const Arrays& inputs) const {
  for (const auto& [name, column] : length_columns) {
    const Tensor& lengths = inputs.at(name);
    if (lengths.size() != batch())
      refuse(name_, " has ", batch(), " rows, but ", name, " has shape ", to_string(lengths.shape()));
    for (Index b = 0; b < batch(); ++b) {
      if (lengths.get(b) == static_cast<double>(at(b, column))) continue;
      refuse(name_, "[", b, ", ", column, "] is ", at(b, column), ", but ", name, "[", b, "] is ", lengths.get(b));
    }
  }
}

}  // namespace losscheck
