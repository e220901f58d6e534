#pragma once

// The one place that knows whether the kernels are built for CUDA or for the emulator. Each header gives the same
// few primitives, in a namespace of its own (LOSSCHECK_BUILD), so that one program can hold both builds.
#ifdef __CUDACC__
#include "kernels/device/cuda_platform.cuh"
#else
#include "kernels/emulator/platform.h"
#endif

#include <cstdint>
#include <type_traits>

namespace losscheck::kernels::LOSSCHECK_BUILD {

using std::int64_t;

constexpr int warp_size = 32;
constexpr unsigned all_lanes = 0xffffffffU;

/// The type that arithmetic on `Storage` logits is done in.
template <typename Storage>
using Working = std::conditional_t<std::is_same_v<Storage, double>, double, float>;

template <typename Integer>
__host__ __device__ constexpr Integer divide_up(Integer count, int size) {
  return (count + size - 1) / size;
}
template <typename Integer>
__host__ __device__ constexpr Integer lesser(Integer a, Integer b) {
  return a < b ? a : b;
}
template <typename Integer>
__host__ __device__ constexpr Integer greater(Integer a, Integer b) {
  return a > b ? a : b;
}

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int block_size() { return static_cast<int>(blockDim.x); }
__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline int warp_index() { return static_cast<int>(threadIdx.x / warp_size); }
__device__ inline int64_t global_thread() { return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline int64_t global_warp() { return global_thread() / warp_size; }

/// The quotient and remainder of a non-negative `count`. 32-bit division is several times cheaper, so it is tried
/// first.
struct Split {
  int64_t outer;
  int inner;
};
__device__ inline Split split(int64_t count, int size) {
  const int64_t outer = count >> 32 == 0 ? static_cast<unsigned>(count) / static_cast<unsigned>(size) : count / size;
  return {.outer = outer, .inner = static_cast<int>(count - outer * size)};
}

constexpr int plain_block = 128;

/// Launches at least `threads` threads, in whole warps. The kernel finds its place with `global_thread`.
template <typename... Parameters, typename... Arguments>
void launch_threads(void (*kernel)(Parameters...), int64_t threads, void* stream, const Arguments&... arguments) {
  const auto block = static_cast<int>(lesser<int64_t>(plain_block, divide_up(threads, warp_size) * warp_size));
  if (threads > 0) launch(kernel, divide_up(threads, block), block, stream, arguments...);
}

/// Combines `value` over each aligned group of `lanes` lanes, a power of two, in a fixed tree.
/// All lanes of the warp must call it, and each gets its group's result.
template <typename Value, typename Combine>
__device__ inline Value group_reduce(Value value, int lanes, Combine combine) {
  LOSSCHECK_UNROLL
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    if (distance < lanes) value = combine(value, shuffle(value, lane_index() ^ distance));
  }
  return value;
}

template <typename Value>
__device__ inline Value group_sum(Value value, int lanes = warp_size) {
  return group_reduce(value, lanes, [](Value a, Value b) { return a + b; });
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
