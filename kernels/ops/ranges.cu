// Chooses a pruned loss's windows: the best start for each frame, then a band through them. See docs/losses.md.
#include "kernels/lattices/batch.h"
#include "kernels/ops/pruning.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

struct Windows {
  Indices ranges;          ///< [B, T, R]: the output.
  Indices input_lengths;   ///< [B]
  Indices target_lengths;  ///< [B]
  int64_t batch;
  int frames;
  int symbols;
  int width;
  int largest_step;  ///< How far a window's start may rise from one frame to the next.

  __device__ void store(int64_t b, int t, int r, int position) const {
    void* data = const_cast<void*>(ranges.data);
    if (ranges.wide)
      static_cast<int64_t*>(data)[ranges.offset(b, t, r)] = position;
    else
      static_cast<int*>(data)[ranges.offset(b, t, r)] = position;
  }
  [[nodiscard]] __device__ int faults(int64_t b) const {
    return length_faults(input_lengths(b), frames, target_lengths(b), symbols);
  }
};

template <typename Real>
struct Start {
  Real score;
  int position;
};

/// score(start) = the sum of blank_occupancy [B, T, U+1] over the window - symbol_occupancy [B, T, U] at start - 1.
/// One warp to a frame. The best start goes to the frame's first range, for `ranges_band` to finish.
template <typename Storage, typename Real = Working<Storage>>
__global__ void ranges_best_starts(Windows windows, Rows<Storage> symbol_occupancy, Rows<Storage> blank_occupancy) {
  const auto [b, t] = split(global_warp(), windows.frames);
  if (b >= windows.batch) return;
  const bool usable = windows.faults(b) == 0;
  const int symbols = usable ? static_cast<int>(windows.target_lengths(b)) : 0;
  Start<Real> best{.score = -Format<Real>::infinity, .position = 0};
  if (!usable || t >= windows.input_lengths(b) - 1) {
    best.position = greater(symbols + 1 - windows.width, 0);
  } else {
    const int last_start = windows.symbols + 1 - windows.width;
    for (int start = lane_index(); start <= last_start; start += warp_size) {
      Real score = start > 0 && start <= symbols ? -symbol_occupancy.load(symbol_occupancy.offset(b, t), start - 1) : 0;
      for (int u = start; u < lesser(start + windows.width, symbols + 1); ++u) {
        score += blank_occupancy.load(blank_occupancy.offset(b, t), u);
      }
      if (score > best.score) best = {.score = score, .position = start};
    }
    best = group_reduce(best, warp_size, [](Start<Real> one, Start<Real> other) {
      return one.score > other.score || (one.score == other.score && one.position < other.position) ? one : other;
    });
  }
  if (lane_index() == 0) windows.store(b, t, 0, best.position);
}

/// Combines each lane's value with those of all lower lanes.
template <typename Combine>
__device__ int64_t warp_scan(int64_t value, Combine combine) {
  LOSSCHECK_UNROLL
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const int64_t lower = shuffle(value, lane_index() - distance);
    if (lane_index() >= distance) value = combine(value, lower);
  }
  return value;
}

/// Turns the best starts into a band. One warp to a sequence, from its last frame to its first. With
/// ramp(t) = largest_step * t:
///
///   lowest(t) = the minimum over s >= t of best(s)               so that the starts never fall
///   reach(t)  = the maximum over s >= t of lowest(s) - ramp(s)   so that they never rise by more than a step
///   start(t)  = min(reach(t) + ramp(t), ramp(t))                 so that the first is 0
__global__ void ranges_band(Windows windows, std::int32_t* status) {
  const int64_t b = global_warp();
  if (b >= windows.batch) return;
  if (status != nullptr && lane_index() == 0) status[b] = windows.faults(b);
  int64_t lowest = INT64_MAX;
  int64_t reach = INT64_MIN;
  for (int last = windows.frames - 1; last >= 0; last -= warp_size) {
    const int t = last - lane_index();
    const int64_t ramp = int64_t{windows.largest_step} * t;
    lowest = warp_scan(lesser(t >= 0 ? windows.ranges(b, t, 0) : 0, lowest),
                       [](int64_t x, int64_t y) { return lesser(x, y); });
    reach = warp_scan(greater(lowest - ramp, reach), [](int64_t x, int64_t y) { return greater(x, y); });
    const auto start = static_cast<int>(lesser(reach + ramp, ramp));
    if (t >= 0) {
      for (int r = 0; r < windows.width; ++r) windows.store(b, t, r, start + r);
    }
    lowest = shuffle(lowest, warp_size - 1);
    reach = shuffle(reach, warp_size - 1);
  }
}

}  // namespace

void prune_ranges(const losscheck_problem& problem, const losscheck_array& symbol_occupancy,
                  const losscheck_array& blank_occupancy, std::int32_t* status, void* stream) {
  if (problem.width < 1 || problem.width > problem.symbols + 1) throw BadArgument{"width", "must be 1 to symbols + 1"};
  const int64_t batch = problem.batch;
  const Windows windows{
      .ranges = Argument("ranges", problem.ranges, {batch, problem.frames, problem.width}).indices(),
      .input_lengths = Argument("input_lengths", problem.input_lengths, {batch}).indices(),
      .target_lengths = Argument("target_lengths", problem.target_lengths, {batch}).indices(),
      .batch = batch,
      .frames = static_cast<int>(problem.frames),
      .symbols = static_cast<int>(problem.symbols),
      .width = static_cast<int>(problem.width),
      .largest_step = problem.topology == LOSSCHECK_REGULAR ? static_cast<int>(problem.width) - 1 : 1};
  const Argument symbols("symbol_occupancy", symbol_occupancy, {batch, problem.frames, problem.symbols});
  const Argument blanks("blank_occupancy", blank_occupancy, {batch, problem.frames, problem.symbols + 1});
  with_storage(blanks.name, blank_occupancy.dtype, [&](auto storage) {
    using Storage = decltype(storage);
    launch_threads(ranges_best_starts<Storage>, batch * problem.frames * warp_size, stream, windows,
                   symbols.rows<Storage>(), blanks.rows<Storage>());
  });
  launch_threads(ranges_band, batch * warp_size, stream, windows, status);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
