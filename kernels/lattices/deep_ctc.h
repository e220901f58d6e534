#pragma once

#include "kernels/device/rows.h"
#include "kernels/lattices/ctc_lattice.h"
#include "kernels/lattices/deep.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// What a deep sequence's scores are read from.
template <typename Storage>
struct CtcInputs {
  using Real = Working<Storage>;

  Rows<Storage> logits;                 ///< [B, T, V]
  const Normaliser<Real>* normalisers;  ///< [B, T]

  /// Follows the lattice's own `solve`.
  void solve_deep(const CtcLattice<Real>& lattice, const DeepOutput<Real>& output, void* stream) const;
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
