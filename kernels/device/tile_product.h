#pragma once

#include "kernels/device/two_float.h"
#include "kernels/device/views.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {

/// A block computes one square tile of a matrix product, each thread a small square of that.
constexpr int product_tile = 64;
constexpr int product_depth = 16;
constexpr int product_square = pack_size;
constexpr int product_threads = (product_tile / product_square) * (product_tile / product_square);

/// One side of a product: `count` vectors, from the tile's first on.
template <typename Real>
struct Operand {
  const Real* data;  ///< [count, depth] if each vector lies along its depth, and else [depth, count].
  int stride;        ///< Between vectors if each lies along its depth, and else between a vector's terms.
  int count;
};

template <typename Real>
union alignas(16) ProductStorage {
  Real operands[2][product_depth][product_tile + product_square];  // Padded against bank conflicts.
  Real results[product_tile][product_tile];
};

/// Calls `finish(i, j, dot product of left vector i and right vector j)` for the tile's cells with i < `rows` and
/// j < right.count. Left vectors past left.count are zeros. All threads must call it.
/// Each dot product is summed in the order of its terms, 16 at a time, whatever the sizes of the operands.
template <bool LeftAlongDepth, bool RightAlongDepth, typename Real, typename Finish>
__device__ inline void tile_product(Operand<Real> left, Operand<Real> right, int depth, int rows,
                                    ProductStorage<Real>& shared, Finish finish) {
  constexpr int loads = product_tile * product_depth / product_threads;
  const int thread = thread_index();
  const int first_row = thread / (product_tile / product_square) * product_square;
  const int first_column = thread % (product_tile / product_square) * product_square;

  // Neighbouring threads load neighbouring elements, whichever way an operand lies.
  // A thread's load i is term k + i * k_step of the vector with index vector + i * vector_step.
  struct Share {
    int vector;
    int k;
    int vector_step;
    int k_step;
  };
  const auto along_depth = [](int side) { return (side == 0 && LeftAlongDepth) || (side == 1 && RightAlongDepth); };
  const auto share_of = [&](int side) {
    return along_depth(side) ? Share{.vector = thread / product_depth,
                                     .k = thread % product_depth,
                                     .vector_step = product_threads / product_depth,
                                     .k_step = 0}
                             : Share{.vector = thread % product_tile,
                                     .k = thread / product_tile,
                                     .vector_step = 0,
                                     .k_step = product_threads / product_tile};
  };
  const auto for_each_load = [&](auto visit) {
    LOSSCHECK_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Share share = share_of(side);
      LOSSCHECK_UNROLL
      for (int i = 0; i < loads; ++i) visit(side, i, share.vector + i * share.vector_step, share.k + i * share.k_step);
    }
  };
  Real staged[2][loads];
  const auto fetch = [&](int first) {
    for_each_load([&](int side, int i, int vector, int k) {
      const Operand<Real>& operand = side == 0 ? left : right;
      const int64_t offset = along_depth(side) ? int64_t{vector} * operand.stride + first + k
                                               : int64_t{first + k} * operand.stride + vector;
      staged[side][i] = vector < operand.count && first + k < depth ? operand.data[offset] : 0;
    });
  };

  CompensatedSum<Real> totals[product_square][product_square];
  fetch(0);
  for (int first = 0; first < depth; first += product_depth) {
    for_each_load([&](int side, int i, int vector, int k) { shared.operands[side][k][vector] = staged[side][i]; });
    __syncthreads();  // Publishes the operands.
    fetch(first + product_depth);
    if (first_row < left.count && first_column < right.count) {
      Real sums[product_square * product_square] = {};
      LOSSCHECK_UNROLL
      for (int k = 0; k < product_depth; ++k) {
        const auto lefts = *reinterpret_cast<const Pack<Real>*>(&shared.operands[0][k][first_row]);
        const auto rights = *reinterpret_cast<const Pack<Real>*>(&shared.operands[1][k][first_column]);
        LOSSCHECK_UNROLL
        for (int i = 0; i < product_square * product_square; ++i) {
          sums[i] = fma(lefts.values[i / product_square], rights.values[i % product_square], sums[i]);
        }
      }
      LOSSCHECK_UNROLL
      for (int i = 0; i < product_square * product_square; ++i)
        totals[i / product_square][i % product_square].add(sums[i]);
    }
    __syncthreads();  // Frees the operands for the next ones, or for the results.
  }

  LOSSCHECK_UNROLL
  for (int i = 0; i < product_square * product_square; ++i) {
    shared.results[first_row + i / product_square][first_column + i % product_square] =
        totals[i / product_square][i % product_square].sum;
  }
  __syncthreads();  // Publishes the results, which are finished in the order of memory.
  const int column = thread % product_tile;
  if (column >= right.count) return;
  for (int row = thread / product_tile; row < lesser(rows, product_tile); row += product_threads / product_tile) {
    finish(row, column, shared.results[row][column]);
  }
}

/// The tiles of a batch of products, one block to each.
struct ProductGrid {
  int row_tiles;
  int column_tiles;

  ProductGrid(int rows, int columns)
      : row_tiles(divide_up(rows, product_tile)), column_tiles(divide_up(columns, product_tile)) {}
  [[nodiscard]] int64_t blocks(int64_t batch) const { return batch * row_tiles * column_tiles; }

  struct Tile {
    int64_t b;
    int row;
    int column;
  };
  [[nodiscard]] __device__ Tile own_tile() const {
    const auto [rest, column] = split(blockIdx.x, column_tiles);
    const auto [b, row] = split(rest, row_tiles);
    return {.b = b, .row = row * product_tile, .column = column * product_tile};
  }
};

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
