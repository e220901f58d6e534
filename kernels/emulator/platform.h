#pragma once

// CUDA's words, for the host compiler. It holds all of CUDA that the kernels may use.
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/emulator/emulator.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA chose these names.
#define __global__
#define __device__
#define __host__
#define __launch_bounds__(...)
#define LOSSCHECK_BUILD on_emulator
#define LOSSCHECK_UNROLL
#define LOSSCHECK_NO_UNROLL

#define losscheck_workspace_size losscheck_emulated_workspace_size
#define losscheck_forward losscheck_emulated_forward
#define losscheck_backward losscheck_emulated_backward
#define losscheck_read_stage losscheck_emulated_read_stage
#define losscheck_prune_ranges losscheck_emulated_prune_ranges
#define losscheck_gather losscheck_emulated_gather
#define losscheck_gather_backward losscheck_emulated_gather_backward

namespace losscheck::kernels::on_emulator {

using emulator::blockDim;
using emulator::blockIdx;
using emulator::device_can_reach;
using emulator::threadIdx;
using std::bit_cast;
using std::fabs;
using std::fma;
using std::rint;

using Half = _Float16;

/// The upper half of a float32, rounded to nearest even.
struct Bfloat {
  Bfloat() = default;
  explicit Bfloat(float value) {
    const auto word = bit_cast<std::uint32_t>(value);
    constexpr std::uint32_t nan_bits = 0x7fffU;
    constexpr std::uint32_t just_under_half = 0x7fffU;
    const std::uint32_t odd = (word >> 16U) & 1U;  // Makes a tie round up.
    bits = static_cast<std::uint16_t>(std::isnan(value) ? nan_bits : (word + just_under_half + odd) >> 16U);
  }
  explicit operator float() const { return bit_cast<float>(std::uint32_t{bits} << 16U); }
  std::uint16_t bits;
};

template <typename Real>
Real max_of(Real a, Real b) {
  return a > b || std::isnan(b) ? a : b;
}
template <typename Real>
Real min_of(Real a, Real b) {
  return a < b || std::isnan(b) ? a : b;
}

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(line); }
inline void __syncwarp(int line = __builtin_LINE()) { emulator::warp_exchange(line, nullptr, 0); }

template <typename Value>
Value shuffle(Value value, int source, int line = __builtin_LINE()) {
  static_assert(sizeof(Value) <= sizeof(emulator::LaneSlot));
  const emulator::LaneSlot* slots = emulator::warp_exchange(line, &value, sizeof value);
  std::memcpy(static_cast<void*>(&value), &slots[source & 31], sizeof value);
  return value;
}

inline unsigned __ballot_sync(unsigned /*all_lanes*/, bool vote, int line = __builtin_LINE()) {
  const emulator::LaneSlot* slots = emulator::warp_exchange(line, &vote, sizeof vote);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < 32; ++lane) votes |= std::to_integer<unsigned>(slots[lane][0]) << lane;
  return votes;
}

inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }

template <std::integral Integer>
Integer atomicAdd(Integer* address, Integer value) {
  return std::atomic_ref(*address).fetch_add(value);
}
inline int atomicOr(int* address, int value) { return std::atomic_ref(*address).fetch_or(value); }
inline int atomicCAS(int* address, int expected, int value) {
  std::atomic_ref(*address).compare_exchange_strong(expected, value);
  return expected;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

template <typename Storage>
Storage& shared_storage() {
  static_assert(sizeof(Storage) <= emulator::shared_memory_limit, "more static shared memory than CUDA allows");
  return *static_cast<Storage*>(emulator::shared_memory(sizeof(Storage)));
}

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), std::int64_t blocks, int threads, void* /*stream*/,
            const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "more kernel parameters than CUDA allows");
  emulator::run_grid(blocks, threads, [&] { kernel(arguments...); });
}

}  // namespace losscheck::kernels::on_emulator
