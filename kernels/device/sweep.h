#pragma once

// The wavefront for alpha and beta in lattices whose arcs skip no frame.
//
// A lane holds one position's state in registers, and at each step takes one number from the lane to its left.
// Inside a warp that is a shuffle. Each warp runs one chunk of steps behind its left neighbour, and gets that warp's
// numbers through shared memory, so a block meets at a barrier only once a chunk. Lattices wider than a block are done
// in strips, one after the other.
//
//   tile    the 32 positions of one warp
//   strip   the positions of one block; its last lane leaves its numbers in `handoff`, for the next strip's first
//   chunk   the steps between two barriers
//   phase   the time between two barriers: in phase p, warp w computes chunk p - w
//   inbox   a chunk of numbers from the left warp. There are two, for even and odd chunks, since that warp is already
//           writing the next
#include "kernels/device/extended.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

constexpr int most_sweep_warps = 16;
constexpr int most_sweep_threads = most_sweep_warps * warp_size;

/// Steps to a chunk. The next chunk's weights are loaded while this one is computed.
template <typename Real>
constexpr int sweep_chunk = Format<Real>::is_float ? 8 : 4;

inline int sweep_threads(int positions) {
  return lesser(divide_up(positions, warp_size), most_sweep_warps) * warp_size;
}

/// The length of a sweep's `handoff` array.
inline int64_t handoff_size(int times, int positions) {
  return positions > most_sweep_threads ? int64_t{times} + positions + warp_size : 0;
}

/// Where a lattice's cells lie. Positions come in tiles of 32. With `skew` 1, lane l of a tile is stored l rows down,
/// so that the anti-diagonal which a warp works on is contiguous.
struct LatticeLayout {
  int lanes;  ///< Cells to a stored row: 32, or all positions if there are fewer.
  int skew;   ///< 0 or 1.
  int rows;   ///< Stored rows to a tile: the times, and those that the skew adds.
  int tiles;  ///< Tiles to a sequence.

  LatticeLayout() = default;
  LatticeLayout(int times, int positions, bool skewed)
      : lanes(lesser(positions, warp_size)),
        skew(skewed ? 1 : 0),
        rows(times + skew * (lanes - 1)),
        tiles(divide_up(positions, warp_size)) {}

  [[nodiscard]] __host__ __device__ int64_t cells_per_sequence() const { return int64_t{tiles} * rows * lanes; }
  /// The index of a cell in an array [B, tiles, rows, lanes]. Cell (t + 1, u) lies `lanes` cells after cell (t, u).
  __device__ int64_t operator()(int64_t b, int t, int u) const {
    const int lane = u & (warp_size - 1);
    const int tile = u >> 5;  // u / warp_size, without the correction for a negative u.
    const int64_t first_row = (b * tiles + tile) * rows;
    return (first_row + (t + skew * lane)) * lanes + lane;
  }
};

/// Walks along one position's cells, a step at a time, and knows when it is outside them.
/// Adding a stride costs a third of working each address out anew, which the sweep's inner loop feels.
template <typename Cell>
class Cursor {
 public:
  Cursor() = default;
  /// Cell i of `count` lies at `first + i * stride`. The walk starts at cell `start`, which may be negative.
  __device__ Cursor(Cell* first, int stride, int count, int start)
      : cell_(first + int64_t{start} * stride), stride_(stride), count_(count), index_(start) {}

  /// Returns the cell, or `outside` if there is none here, and moves on.
  __device__ std::remove_const_t<Cell> read(std::remove_const_t<Cell> outside) {
    if (index_ < count_) outside = *cell_;
    step();
    return outside;
  }
  /// Stores the cell, if there is one here, and moves on.
  __device__ void write(Cell value) {
    if (index_ < count_) *cell_ = value;
    step();
  }

 private:
  __device__ void step() {
    cell_ += stride_;
    ++index_;
  }

  Cell* cell_;
  int stride_;
  unsigned count_;
  unsigned index_;  ///< Before the first cell it has wrapped round, so one comparison tests both ends.
};

template <typename Real>
struct SweepStorage {
  /// What warp w takes from its left, for two chunks in turn. The last entry leaves the strip.
  Extended<Real> inbox[most_sweep_warps + 1][2][sweep_chunk<Real>];
};

/// Loads the weights of a position's next chunk of steps.
template <typename State, int Chunk>
__device__ inline void load_chunk(State& state, typename State::Weights (&weights)[Chunk]) {
  LOSSCHECK_UNROLL
  for (int i = 0; i < Chunk; ++i) weights[i] = state.load();
}

/// Takes one warp through one chunk of steps. All its lanes must call it.
///
///   next    [Chunk]  this chunk's weights on entry, and the next chunk's on return
///   inbox   [Chunk]  what lane 0 takes from its left at each step
///   outbox  [Chunk]  gets what the last lane passes to its right at each step
template <typename Real, typename State, int Chunk>
__device__ inline void advance_chunk(State& state, typename State::Weights (&next)[Chunk], const Extended<Real>* inbox,
                                     Extended<Real>* outbox, int lane) {
  typename State::Weights weights[Chunk];
  Extended<Real> from_left_warp[Chunk];
  LOSSCHECK_UNROLL
  for (int i = 0; i < Chunk; ++i) {
    weights[i] = next[i];
    from_left_warp[i] = inbox[i];
  }
  load_chunk(state, next);  // Early, so that the steps below hide the time that these loads take.

  LOSSCHECK_UNROLL
  for (int i = 0; i < Chunk; ++i) {
    if (lane == warp_size - 1) outbox[i] = state.outgoing();
    const Extended<Real> from_left_lane = shuffle(state.outgoing(), lane - 1);
    state.advance(weights[i], lane == 0 ? from_left_warp[i] : from_left_lane);
  }
  state.normalise();
}

/// Runs a recursion over `times` x `positions` cells. Position p is at time (step - skew * p).
/// `handoff` is [handoff_size(times, positions)], with any contents. All threads must call it.
///
/// `start(p, time)` gives position p's state, whose first step is at that time. It has:
///   Weights load()        the next time's; outside the lattice, weights that leave the state as it is
///   advance(weights, x)   x is the left neighbour's `outgoing()` after the step before
///   Extended outgoing()
///   normalise()
/// `finish(state)` is called on the last position's state, after its last step.
template <typename Real, typename Start, typename Finish>
__device__ inline void sweep(int times, int positions, int skew, Extended<Real>* handoff, SweepStorage<Real>& shared,
                             Start start, Finish finish) {
  constexpr int chunk = sweep_chunk<Real>;
  const int lane = lane_index();
  const int warp = shuffle(warp_index(), 0);  // Shows the compiler that branches on it do not split a warp.
  // A position is inside the lattice during the chunks from first_chunk up to, but not including, end_chunk.
  const auto first_chunk = [&](int position) { return skew * position / chunk; };
  const auto end_chunk = [&](int position) { return divide_up(skew * position + times, chunk); };

  for (int strip = 0; strip < positions; strip += block_size()) {
    const int last_position = lesser(strip + block_size(), positions) - 1;
    const int last_warp = (last_position - strip) / warp_size;
    const int tile = strip + warp * warp_size;
    const int position = tile + lane;

    // This warp computes the chunks from own_begin to own_end inclusive. A position sends its number at the start of
    // a step, so it must stay for one step past its last. From chunk left_end on, nothing more comes from the left.
    const int own_begin = first_chunk(tile);
    const int own_end = warp <= last_warp ? end_chunk(lesser(tile + warp_size - 1, last_position)) : 0;
    const int left_end = tile == 0 ? 0 : end_chunk(tile - 1) + 1;

    auto state = start(position, own_begin * chunk - skew * position);
    typename decltype(state)::Weights next[chunk];
    load_chunk(state, next);

    const int last_phase = end_chunk(last_position) + last_warp;
    for (int phase = first_chunk(strip); phase <= last_phase; ++phase) {
      const int current = phase - warp;  // This warp's chunk.
      const bool has_work = warp <= last_warp && current >= own_begin && current <= own_end;
      if (has_work) {
        Extended<Real>* inbox = shared.inbox[warp][current & 1];
        Extended<Real>* outbox = shared.inbox[warp + 1][current & 1];
        // Where no warp fills the inbox, this one does: from the strip before, or with zeros.
        if (warp == 0 || current >= left_end) {
          if (lane < chunk) inbox[lane] = current < left_end ? handoff[current * chunk + lane] : Extended<Real>::zero();
          __syncwarp();  // Publishes the inbox to lane 0.
        }

        advance_chunk(state, next, inbox, outbox, lane);

        const bool feeds_next_strip = warp == last_warp && last_position + 1 < positions;
        if (feeds_next_strip) {
          __syncwarp();  // Publishes the outbox.
          if (lane < chunk) handoff[current * chunk + lane] = outbox[lane];
        }
      }
      __syncthreads();  // Passes each outbox on, and frees the other one.
    }
    if (position == positions - 1) finish(state);
  }
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
