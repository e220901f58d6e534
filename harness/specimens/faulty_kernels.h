#pragma once

// Small CUDA-style kernels for the emulator, each with one mistake. They stand apart from kernels/, which has no
// switches for faults.
#include <algorithm>

#include "kernels/device/platform.h"

namespace losscheck::kernels::on_emulator::faulty {

constexpr int largest_block = 1024;

/// One sequence's values for the blank [frames, padded_symbols + 1] and the symbols [frames, padded_symbols].
struct ArcTable {
  const double* blanks;
  const double* symbols;
  int64_t padded_symbols;

  [[nodiscard]] __device__ double blank(int64_t t, int u) const { return blanks[t * (padded_symbols + 1) + u]; }
  [[nodiscard]] __device__ double symbol(int64_t t, int u) const { return symbols[t * padded_symbols + u]; }
};

/// The end of a sweep, with one block to a sequence: the thread of the last position has the total, and thread 0 stores
/// it. `symbols`, `totals` and `losses` are [B].
///
/// The mistake, without `WholeBlockWaits`: a warp's barrier does not hold thread 0 back for a thread of another warp.
template <bool WholeBlockWaits>
__global__ void store_loss(const int* symbols, const double* totals, double* losses) {
  auto& total = shared_storage<double>();
  if (thread_index() == symbols[blockIdx.x] % block_size()) total = totals[blockIdx.x];
  if constexpr (WholeBlockWaits) {
    __syncthreads();
  } else {
    __syncwarp();
  }
  if (thread_index() == 0) losses[blockIdx.x] = total;
}

__device__ inline double log_add(double a, double b) {
  const double larger = std::max(a, b);
  if (larger == -HUGE_VAL) return larger;
  return larger + std::log1p(std::exp(std::min(a, b) - larger));
}

struct AlphaStorage {
  double labels[largest_block];  ///< The last frame's alpha of each position's label.
};

/// CTC's alpha for one sequence, with a thread for each position's blank and label.
///
/// The mistake: nothing keeps a thread from overwriting its label before its neighbour has read it. The lanes of one
/// warp wait for one another, so it takes two warps to show.
__global__ inline void ctc_log_total(ArcTable scores, const int64_t* labels, int frames, int symbols,
                                     double* log_total) {
  auto& shared = shared_storage<AlphaStorage>();
  const int u = thread_index();
  const bool skips = u > 0 && u < symbols && labels[u] != labels[u - 1];
  double blank = u == 0 ? 0 : -HUGE_VAL;
  double label = -HUGE_VAL;
  for (int t = 0; t <= frames; ++t) {
    shared.labels[u] = label;
    __syncthreads();  // Publishes the labels.
    const double into_blank = u == 0 ? blank : log_add(blank, shared.labels[u - 1]);
    __syncwarp();
    if (t == frames && u == symbols) *log_total = into_blank;
    if (t == frames || u > symbols) continue;
    if (u < symbols) label = log_add(label, skips ? into_blank : blank) + scores.symbol(t, u);
    blank = into_blank + scores.blank(t, u);
  }
}

/// The calling thread's share of the occupancies of CTC's states in the frame of its block.
__device__ inline double own_occupancy(const ArcTable& occupancy, int symbols) {
  double sum = 0;
  for (int u = thread_index(); u <= symbols; u += block_size()) {
    sum += occupancy.blank(blockIdx.x, u);
    if (u < symbols) sum += occupancy.symbol(blockIdx.x, u);
  }
  return sum;
}

/// sums[t] = the sum of the occupancies in frame t, which is 1 but for drift. One warp to a frame.
///
/// The mistake: the tree starts at a distance of 8, and so leaves out the upper half of the warp.
template <typename Real>
__global__ void sum_by_shuffles(ArcTable occupancy, int symbols, Real* sums) {
  auto sum = static_cast<Real>(own_occupancy(occupancy, symbols));
  for (int distance = warp_size / 4; distance > 0; distance /= 2) sum += shuffle(sum, lane_index() ^ distance);
  if (lane_index() == 0) sums[blockIdx.x] = sum;
}

/// The same, into sums that start at 0.
///
/// The mistake: the rounding depends on the order in which the lanes arrive. The platform has no `atomicAdd` for real
/// numbers, for that reason.
template <typename Real>
__global__ void sum_by_atomics(ArcTable occupancy, int symbols, Real* sums) {
  std::atomic_ref(sums[blockIdx.x]).fetch_add(static_cast<Real>(own_occupancy(occupancy, symbols)));
}

}  // namespace losscheck::kernels::on_emulator::faulty
