#pragma once

#include "kernels/lattices/batch.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

struct Gradients {
  losscheck_array grad_loss;
  losscheck_array grad;
  losscheck_array grad_lm;
};

/// One loss on one problem. Its constructor lays out the workspace, and each call checks its arrays before it queues.
class Loss {
 public:
  virtual ~Loss() = default;
  virtual void forward(void* loss, std::int32_t* status, void* stream) const = 0;
  virtual void backward(const Gradients& gradients, void* stream) const = 0;
  virtual void read_stage(losscheck_stage stage, void* values, void* stream) const = 0;
};

/// A reference to a callable. Losses live on the stack, since the library does not allocate.
struct LossUser {
  const void* callable;
  void (*call)(const void* callable, const Loss& loss);
};

template <template <typename Storage> class Implementation>
void use_loss(const char* name, losscheck_dtype dtype, const losscheck_problem& problem, Arena& arena, LossUser user) {
  with_storage(name, dtype,
               [&](auto storage) { user.call(user.callable, Implementation<decltype(storage)>(problem, arena)); });
}

/// The shape of a stage's values, and a thread's cell in it.
struct StageGrid {
  int64_t cells;
  int rows;
  int columns;

  StageGrid(const Batch& batch, losscheck_stage stage, bool ctc) {
    const bool nodes = stage == LOSSCHECK_ALPHA || stage == LOSSCHECK_BETA;
    const bool symbols = stage == LOSSCHECK_SYMBOL_OCCUPANCY || stage == LOSSCHECK_SYMBOL_SCORE;
    rows = batch.frames + (nodes && !ctc ? 1 : 0);
    columns = symbols ? batch.symbols : batch.positions() + (nodes && ctc ? batch.symbols : 0);
    cells = batch.size * rows * columns;
  }

  /// Sets the calling thread's cell to `value(b, t, column)`, or to 0 in padding and in an invalid sequence.
  /// An unresolved sequence gets NaN.
  template <typename Real, typename Value>
  __device__ void write(const Batch& batch, Real* values, Value value) const {
    if (global_thread() >= cells) return;
    const auto [row, column] = split(global_thread(), columns);
    const auto [b, t] = split(row, rows);
    const Sequence& sequence = batch.sequences[b];
    const int unused_columns = (batch.symbols - sequence.symbols) * (columns > batch.positions() ? 2 : 1);
    const bool inside = t < rows - (batch.frames - sequence.frames) && column < columns - unused_columns;
    const Real otherwise = inside && sequence.is_unresolved() ? canonical_nan<Real>() : 0;
    values[global_thread()] = inside && sequence.is_valid() ? to_output<Real>(value(b, t, column)) : otherwise;
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
