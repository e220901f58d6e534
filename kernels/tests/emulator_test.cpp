#include "kernels/device/platform.h"

#include <catch.h>

#include <numeric>
#include <set>

#include "kernels/device/failure.h"

namespace losscheck::kernels::on_emulator {
namespace {

constexpr int threads = 96;

struct Exchange {
  int values[threads];
};

/// Each thread reads what the thread `distance` places on wrote.
__global__ void pass_round(int* results, int distance, bool with_barrier) {
  auto& shared = shared_storage<Exchange>();
  shared.values[thread_index()] = thread_index();
  if (with_barrier) __syncthreads();
  results[thread_index()] = shared.values[(thread_index() + distance) % threads];
}

std::vector<int> passed_round(std::uint64_t schedule, int distance, bool with_barrier) {
  std::vector<int> results(threads);
  emulator::set_schedule(schedule);
  launch(pass_round, 1, threads, nullptr, results.data(), distance, with_barrier);
  return results;
}

void launch_one(void (*kernel)(), int64_t blocks = 1, int block_threads = threads) {
  launch(kernel, blocks, block_threads, nullptr);
}

}  // namespace

TEST_CASE("a missing barrier changes the answer, and a barrier fixes it") {
  const int distance = GENERATE(1, 40);
  std::vector<int> expected(threads);
  for (int i = 0; i < threads; ++i) expected[i] = (i + distance) % threads;
  std::set<std::vector<int>> racy;
  for (std::uint64_t schedule = 0; schedule < 8; ++schedule) {
    CHECK(passed_round(schedule, distance, true) == expected);
    CHECK(passed_round(schedule, distance, false) != expected);
    racy.insert(passed_round(schedule, distance, false));
  }
  CHECK(racy.size() > 2);
  CHECK(passed_round(3, distance, false) == passed_round(3, distance, false));
}

TEST_CASE("a barrier that not all threads reach is an error") {
  CHECK_THROWS_AS(launch_one([] {
                    if (thread_index() < 50) __syncthreads();
                  }),
                  DeviceError);
  CHECK_THROWS_AS(launch_one([] {
                    if (lane_index() != 7) shuffle(1, 0);
                  }),
                  DeviceError);
  const auto two_barriers = [] {
    if (warp_index() == 0) {
      __syncthreads();
      return;
    }
    __syncthreads();
  };
  CHECK_THROWS_AS(launch_one(two_barriers), DeviceError);
  CHECK_NOTHROW(launch_one([] { __syncthreads(); }));
}

TEST_CASE("unwritten shared memory holds NaN or a huge value, never an earlier block's data") {
  const auto read_then_write = [](float* seen) {
    seen[blockIdx.x] = shared_storage<float>();
    shared_storage<float>() = 1;
  };
  std::array<float, 4> seen{};
  emulator::set_schedule(0);
  launch(+read_then_write, seen.size(), 1, nullptr, seen.data());
  for (const float value : seen) CHECK(std::isnan(value));
  emulator::set_schedule(1);
  launch(+read_then_write, seen.size(), 1, nullptr, seen.data());
  for (const float value : seen) CHECK((value > 1e30F && std::isfinite(value)));
}

TEST_CASE("a launch past CUDA's limits is an error") {
  const auto nothing = [] {};
  CHECK_NOTHROW(launch_one(nothing, 1, 1024));
  CHECK_THROWS_AS(launch_one(nothing, 1, 1025), DeviceError);
  CHECK_THROWS_AS(launch_one(nothing, 1, 0), DeviceError);
  CHECK_THROWS_AS(launch_one(nothing, 0, 32), DeviceError);
  CHECK_THROWS_AS(launch_one(nothing, int64_t{1} << 31, 32), DeviceError);
}

TEST_CASE("shuffles and votes stay within a warp, and blocks run in a shuffled order") {
  const auto kernel = [](int* sums, unsigned* votes, int* order) {
    sums[thread_index()] = group_sum(thread_index(), 8);
    votes[warp_index()] = __ballot_sync(all_lanes, lane_index() == warp_index());
    if (thread_index() == 0) order[1 + atomicAdd(order, 1)] = static_cast<int>(blockIdx.x);
  };
  std::array<int, threads> sums{};
  std::array<unsigned, 3> votes{};
  std::array<int, 17> order{};
  launch(+kernel, 16, threads, nullptr, sums.data(), votes.data(), order.data());
  for (int i = 0; i < threads; ++i) CHECK(sums[i] == i / 8 * 64 + 28);
  CHECK(votes == std::array<unsigned, 3>{1, 2, 4});
  CHECK(std::accumulate(order.begin() + 1, order.end(), 0) == 120);
  CHECK_FALSE(std::is_sorted(order.begin() + 1, order.end()));
}

TEST_CASE("neighbouring seeds run two blocks in either order") {
  const auto note_last = [](unsigned* last) { *last = blockIdx.x; };
  std::set<unsigned> seen;
  for (std::uint64_t schedule = 0; schedule < 8; ++schedule) {
    unsigned last = 0;
    emulator::set_schedule(schedule);
    launch(+note_last, 2, 1, nullptr, &last);
    seen.insert(last);
  }
  CHECK(seen.size() == 2);
}

}  // namespace losscheck::kernels::on_emulator
