#pragma once

#include "kernels/lattices/batch.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

struct Gradients {
  losscheck_array grad_loss;  ///< [B]; null data means ones.
  losscheck_array grad;       ///< The shape of `logits`, or of `am` for the simple loss.
  losscheck_array grad_lm;    ///< [B, U+1, V], for the simple loss alone.
};

/// One loss on one problem. Its constructor lays out the workspace, and each call checks its arrays before it queues.
class Loss {
 public:
  virtual ~Loss() = default;
  /// `loss` is [B], in the working type. `status` is [B], or null.
  virtual void forward(void* loss, std::int32_t* status, void* stream) const = 0;
  virtual void backward(const Gradients& gradients, void* stream) const = 0;
  /// `values` has the shape that losscheck_stage gives.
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
    rows = batch.frames;
    columns = symbols ? batch.symbols : batch.positions();
    if (nodes && ctc) columns += batch.symbols;  // CTC has 2 U + 1 states.
    if (nodes && !ctc) rows += 1;                // A transducer has nodes after its last frame.
    cells = batch.size * rows * columns;
  }

  /// Sets the calling thread's cell to `value(b, t, column)`, or to 0 in padding and in an invalid sequence.
  /// An unresolved sequence gets NaN. `values` is [B, rows, columns].
  template <typename Real, typename Value>
  __device__ void write(const Batch& batch, Real* values, Value value) const {
    if (global_thread() >= cells) return;
    const auto [row, column] = split(global_thread(), columns);
    const auto [b, t] = split(row, rows);
    const Sequence& sequence = batch.sequences[b];
    const int columns_per_symbol = columns > batch.positions() ? 2 : 1;
    const int unused_columns = (batch.symbols - sequence.symbols) * columns_per_symbol;
    const bool inside = t < rows - (batch.frames - sequence.frames) && column < columns - unused_columns;
    const Real otherwise = inside && sequence.is_unresolved() ? canonical_nan<Real>() : 0;
    values[global_thread()] = inside && sequence.is_valid() ? to_output<Real>(value(b, t, column)) : otherwise;
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
