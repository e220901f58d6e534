#include "kernels/emulator/emulator.h"

#include <tbb/concurrent_queue.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/device/failure.h"
#include "kernels/emulator/fiber.h"

namespace losscheck::kernels::emulator {
namespace {

constexpr unsigned lanes = 32;
constexpr int most_threads = 1024;

/// A generator for one part of a schedule. Its first numbers follow its seed closely, so the seed is first scrambled
/// (by SplitMix64): else small seeds would all put two blocks in one order, and neighbouring blocks their warps.
std::minstd_rand generator_for(std::uint64_t seed, std::uint64_t part) {
  const auto scrambled = [](std::uint64_t bits) {
    bits += 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31U);
  };
  return std::minstd_rand(scrambled(scrambled(seed) + part));
}

struct Barrier {
  unsigned waiting = 0;
  int line = 0;
};

struct Warp {
  Barrier barrier;
  unsigned turn = 0;
  /// Two sets, since a fast lane may start the next exchange while slow ones still read this one.
  std::array<std::array<LaneSlot, lanes>, 2> slots{};
};

/// Runs one block at a time.
class Multiprocessor {
 public:
  void run(unsigned block, unsigned threads, std::uint64_t seed, const std::function<void()>& kernel) {
    active = this;
    blockIdx.x = block;
    blockDim.x = threads;
    kernel_ = &kernel;
    random_ = generator_for(seed, block);
    // Bytes of 0xff read as NaN or -1. Since fmax ignores NaN, odd seeds use 0x7e, which reads as a huge number.
    poison_ = seed % 2 == 0 ? 0xff : 0x7e;
    poisoned_bytes_ = 0;
    error_ = nullptr;
    unfinished_ = threads;
    barrier_ = {};
    for (unsigned warp = 0; warp * lanes < threads; ++warp) warps_[warp].barrier = {};
    for (unsigned thread = 0; thread < threads; ++thread) fibers_[thread].restart(run_thread);
    ready_count_ = 0;
    release_block();
    yield(host_);
    if (unfinished_ == 0) return;
    for (unsigned thread = 0; thread < threads; ++thread) fibers_[thread].abandon();
    throw DeviceError{error_ != nullptr ? error_ : "a barrier or shuffle was not reached by all of its threads"};
  }

  void block_barrier(int line) {
    if (arrive(barrier_, line, blockDim.x)) release_block();
    yield(fibers_[threadIdx.x]);
  }

  const LaneSlot* warp_exchange(int line, const void* value, std::size_t bytes) {
    const unsigned thread = threadIdx.x;
    Warp& warp = warps_[thread / lanes];
    LaneSlot* slots = warp.slots[warp.turn].data();
    if (bytes > 0) std::memcpy(&slots[thread % lanes], value, bytes);
    if (arrive(warp.barrier, line, lanes)) {
      warp.turn ^= 1U;
      const unsigned order = random_() % lanes;
      for (unsigned lane = 0; lane < lanes; ++lane) make_ready(thread / lanes * lanes + (lane ^ order));
    }
    yield(fibers_[thread]);
    return slots;
  }

  void* shared_memory(std::size_t bytes) {
    if (bytes > poisoned_bytes_) {
      std::memset(&shared_[poisoned_bytes_], poison_, bytes - poisoned_bytes_);
      poisoned_bytes_ = bytes;
    }
    return shared_.data();
  }

  static inline constinit thread_local Multiprocessor* active = nullptr;

 private:
  static void run_thread() {
    (*active->kernel_)();
    --active->unfinished_;
    active->yield(active->fibers_[threadIdx.x]);
  }

  /// Returns true for the last thread to arrive.
  bool arrive(Barrier& barrier, int line, unsigned expected) {
    if (barrier.waiting > 0 && barrier.line != line) {
      error_ = "threads met at different barriers or shuffles";
      fibers_[threadIdx.x].switch_to(host_);
    }
    barrier.line = line;
    ++barrier.waiting;
    if (barrier.waiting < expected) return false;
    barrier.waiting = 0;
    return true;
  }

  /// Whole warps in a random order, each with its lanes in a random order.
  void release_block() {
    std::array<unsigned, most_threads / lanes> order{};
    const unsigned warps = (blockDim.x + lanes - 1) / lanes;
    std::iota(order.begin(), order.begin() + warps, 0);
    std::shuffle(order.begin(), order.begin() + warps, random_);
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned mask = random_() % lanes;
      for (unsigned lane = 0; lane < lanes; ++lane) {
        const unsigned thread = order[i] * lanes + (lane ^ mask);
        if (thread < blockDim.x) make_ready(thread);
      }
    }
  }

  void make_ready(unsigned thread) {
    ready_[ready_count_] = thread;
    ++ready_count_;
  }

  /// Switches to the thread that became ready last, or to the host if none is ready.
  void yield(Fiber& self) {
    if (ready_count_ == 0) return self.switch_to(host_);
    --ready_count_;
    threadIdx.x = ready_[ready_count_];
    if (&fibers_[threadIdx.x] != &self) self.switch_to(fibers_[threadIdx.x]);
  }

  Fiber host_;
  std::array<Fiber, most_threads> fibers_;
  std::array<Warp, most_threads / lanes> warps_{};
  std::array<unsigned, most_threads> ready_{};  ///< A stack, so that the warp just released goes on first.
  unsigned ready_count_ = 0;
  unsigned unfinished_ = 0;
  Barrier barrier_;
  const std::function<void()>* kernel_ = nullptr;
  const char* error_ = nullptr;
  std::minstd_rand random_;
  int poison_ = 0;
  std::size_t poisoned_bytes_ = 0;
  alignas(64) std::array<std::byte, shared_memory_limit> shared_{};
};

/// Stacks are costly to map, so multiprocessors outlive the host threads that use them.
tbb::concurrent_queue<std::unique_ptr<Multiprocessor>>& idle_multiprocessors() {
  static tbb::concurrent_queue<std::unique_ptr<Multiprocessor>> idle;
  return idle;
}

thread_local std::uint64_t schedule = 0;

}  // namespace

void set_schedule(std::uint64_t seed) { schedule = seed; }

void run_grid(std::int64_t blocks, int threads, const std::function<void()>& kernel) {
  if (threads < 1 || threads > most_threads) throw DeviceError{"a block must have 1 to 1024 threads"};
  if (blocks < 1 || blocks > INT_MAX) throw DeviceError{"a launch must have 1 to 2^31 - 1 blocks"};
  const std::uint64_t seed = schedule;
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator_for(seed, order.size()));
  const auto run_blocks = [&](const tbb::blocked_range<std::size_t>& range) {
    std::unique_ptr<Multiprocessor> multiprocessor;
    if (!idle_multiprocessors().try_pop(multiprocessor)) multiprocessor = std::make_unique<Multiprocessor>();
    for (std::size_t i = range.begin(); i < range.end(); ++i) multiprocessor->run(order[i], threads, seed, kernel);
    idle_multiprocessors().push(std::move(multiprocessor));
  };
  constexpr int threads_worth_a_task = 16384;
  const tbb::blocked_range<std::size_t> all(0, order.size(), threads_worth_a_task / threads);
  if (!all.is_divisible()) return run_blocks(all);
  // Isolated, or this thread could pick up another caller's work while it waits, and change `schedule`.
  tbb::this_task_arena::isolate([&] { tbb::parallel_for(all, run_blocks); });
}

void block_barrier(int line) { Multiprocessor::active->block_barrier(line); }

const LaneSlot* warp_exchange(int line, const void* value, std::size_t bytes) {
  return Multiprocessor::active->warp_exchange(line, value, bytes);
}

void* shared_memory(std::size_t bytes) { return Multiprocessor::active->shared_memory(bytes); }

}  // namespace losscheck::kernels::emulator
