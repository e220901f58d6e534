#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

/// Runs CUDA kernels on the CPU, each thread as a fiber. Blocks, warps and lanes take turns in a seeded random order,
/// and a warp runs as far ahead as the barriers let it, so that a missing barrier changes the answer.
namespace losscheck::kernels::emulator {

struct Dimension {
  unsigned x;
};
// NOLINTBEGIN(readability-identifier-naming): CUDA chose these names.
inline constinit thread_local Dimension threadIdx{};
inline constinit thread_local Dimension blockIdx{};
inline constinit thread_local Dimension blockDim{};
// NOLINTEND(readability-identifier-naming)

constexpr std::size_t shared_memory_limit = std::size_t{48} * 1024;

/// Seeds the order of threads, and the poison in shared memory, for launches from the calling thread.
void set_schedule(std::uint64_t seed);

/// Throws DeviceError for a launch past CUDA's limits, or a barrier that not all threads reach.
void run_grid(std::int64_t blocks, int threads, const std::function<void()>& kernel);

/// `line` tells one barrier in the source from another.
void block_barrier(int line);

/// A barrier for the warp's 32 lanes. Returns what each of them brought, valid until the caller's next exchange.
using LaneSlot = std::array<std::byte, 64>;
const LaneSlot* warp_exchange(int line, const void* value, std::size_t bytes);

/// The block's shared memory, poisoned at its first use.
void* shared_memory(std::size_t bytes);

/// The emulated device's memory. As on a GPU, kernels may be given no other.
void* allocate(std::size_t bytes);
void release(void* memory);
bool device_can_reach(const void* pointer);

}  // namespace losscheck::kernels::emulator
