#pragma once

#include "kernels/api/arguments.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// The two arrays that a gather reads or writes together.
struct Sides {
  losscheck_array am;  ///< [B, T, V], or [B, T, R, V] once gathered.
  losscheck_array lm;  ///< [B, U+1, V], or [B, T, R, V] once gathered.
};

/// The C API's functions of the same names; losscheck/kernels.h has each array's shape.
void prune_ranges(const losscheck_problem& problem, const losscheck_array& symbol_occupancy,
                  const losscheck_array& blank_occupancy, std::int32_t* status, void* stream);
void gather(const losscheck_problem& problem, const Sides& pruned, std::int32_t* status, void* stream);
void gather_backward(const losscheck_problem& problem, const Sides& upstream, const Sides& gradients, void* stream);

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
