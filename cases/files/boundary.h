#pragma once

#include <string>

#include "cases/errors.h"
#include "cases/problem.h"

/// k2 holds both lengths in one array, with a row (0, 0, U_b, T_b) for each sequence.
namespace losscheck {

class Boundary {
 public:
  static constexpr const char* standard_name = "boundary";

  /// Refuses anything but integers [B, 4] whose rows start at (0, 0). Errors call the array `name`.
  Boundary(std::string name, Tensor rows);

  /// Adds the lengths that `inputs` lacks.
  void supply_lengths(Arrays& inputs) const;
  /// Refuses lengths in `inputs` that differ from ours.
  void require_agreement(const Arrays& inputs) const;

  /// Runs `work`. An error about lengths then says where they came from, since the user may have given none.
  template <typename Work>
  void explaining_lengths(const Work& work) const {
    try {
      work();
    } catch (const InputError& error) {
      if (std::string(error.what()).find("_lengths") == std::string::npos) throw;
      refuse(error.what(), ". The rows of ", name_, " are ", row_form);
    }
  }

 private:
  static constexpr const char* row_form = "(0, 0, target_lengths, input_lengths)";

  [[nodiscard]] Index batch() const { return rows_.shape()[0]; }
  [[nodiscard]] Index at(Index sequence, Index column) const;

  std::string name_;
  Tensor rows_;
};

}  // namespace losscheck
