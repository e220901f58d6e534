// The gather that feeds a pruned joiner, and its gradient.
#include "kernels/lattices/batch.h"
#include "kernels/ops/pruning.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// A warp works on this many classes at a time, with one load in flight for each 32.
constexpr int loads_per_lane = 4;
constexpr int class_tile = loads_per_lane * warp_size;
constexpr int scatter_warps = 8;

struct GatherShape {
  Indices ranges;  ///< [B, T, R]
  int64_t batch;
  int frames;
  int symbols;
  int width;
  int classes;

  explicit GatherShape(const losscheck_problem& problem)
      : ranges(Argument("ranges", problem.ranges, {problem.batch, problem.frames, problem.width}).indices()),
        batch(problem.batch),
        frames(static_cast<int>(problem.frames)),
        symbols(static_cast<int>(problem.symbols)),
        width(static_cast<int>(problem.width)),
        classes(static_cast<int>(problem.classes)) {
    if (width < 1) throw BadArgument{"width", "must be at least 1"};
  }

  [[nodiscard]] __host__ __device__ int class_tiles() const { return divide_up(classes, class_tile); }
  template <typename Storage>
  Rows<Storage> source_rows(const char* name, const losscheck_array& array, int rows) const {
    return Argument(name, array, {batch, rows, classes}).template rows<Storage>();
  }
  template <typename Storage>
  Rows<Storage> pruned_rows(const char* name, const losscheck_array& array) const {
    return Argument(name, array, {batch, frames, width, classes}).template rows<Storage>();
  }
};

/// One warp to a sequence.
__global__ void gather_status(GatherShape shape, std::int32_t* status) {
  const int64_t b = global_warp();
  if (b >= shape.batch) return;
  bool bad = false;
  for (int64_t i = lane_index(); i < int64_t{shape.frames} * shape.width; i += warp_size) {
    const auto [t, r] = split(i, shape.width);
    bad |= !is_valid_range(shape.ranges, b, t, r, shape.symbols);
  }
  const bool any_bad = __ballot_sync(all_lanes, bad) != 0;
  if (lane_index() == 0) status[b] = any_bad ? LOSSCHECK_BAD_RANGE : 0;
}

/// One warp to an output row. `source` is `am` [B, T, V] or `lm` [B, U+1, V], and `pruned` is [B, T, R, V].
template <typename Storage>
__global__ void gather_rows(GatherShape shape, Rows<Storage> source, Rows<Storage> pruned, bool is_lm) {
  const auto [frame, r] = split(global_warp(), shape.width);
  const auto [b, t] = split(frame, shape.frames);
  if (b >= shape.batch) return;
  const bool valid = !is_lm || is_valid_range(shape.ranges, b, t, r, shape.symbols);
  const int64_t from = source.offset(b, is_lm && valid ? static_cast<int>(shape.ranges(b, t, r)) : t);
  const int64_t to = pruned.offset(b, t, r);
  if (valid && source.packed && pruned.packed) {
    for (int v = lane_index() * pack_size; v < shape.classes; v += warp_size * pack_size) {
      *reinterpret_cast<Pack<Storage>*>(&pruned.at(to, v)) =
          *reinterpret_cast<const Pack<Storage>*>(&source.at(from, v));
    }
    return;
  }
  for (int v = lane_index(); v < shape.classes; v += warp_size) {
    pruned.at(to, v) = valid ? source.at(from, v) : static_cast<Storage>(canonical_nan<Working<Storage>>());
  }
}

/// A lane's sums over some rows of the upstream gradient, for its classes of one tile.
template <typename Real>
struct TileSums {
  CompensatedSum<Real> sums[loads_per_lane];

  template <typename Storage>
  __device__ void add(const Rows<Storage>& rows, int64_t row, int first, int classes) {
    LOSSCHECK_UNROLL
    for (int i = 0; i < loads_per_lane; ++i) {
      const int v = first + i * warp_size + lane_index();
      sums[i].add(v < classes ? rows.load(row, v) : 0);
      if (!is_finite(sums[i].excess)) sums[i].excess = 0;  // Lets an infinity stay one.
    }
  }
};

/// grad[b, t] = the sum over r of upstream[b, t, r], with shapes [B, T, V] and [B, T, R, V].
/// One warp to a frame and tile of classes.
template <typename Storage, typename Real = Working<Storage>>
__global__ void gather_am_gradient(GatherShape shape, Rows<Storage> upstream, Rows<Storage> grad) {
  const auto [frame, tile] = split(global_warp(), shape.class_tiles());
  const auto [b, t] = split(frame, shape.frames);
  if (b >= shape.batch) return;
  TileSums<Real> own;
  for (int r = 0; r < shape.width; ++r) own.add(upstream, upstream.offset(b, t, r), tile * class_tile, shape.classes);
  LOSSCHECK_UNROLL
  for (int i = 0; i < loads_per_lane; ++i) {
    const int v = tile * class_tile + i * warp_size + lane_index();
    if (v < shape.classes) grad.at(grad.offset(b, t), v) = to_output<Storage>(own.sums[i].sum);
  }
}

template <typename Real>
struct ScatterStorage {
  Real sums[scatter_warps][class_tile];
};

/// grad[b, u] = the sum of upstream[b, t, r] where ranges[b, t, r] = u, with shapes [B, U+1, V] and [B, T, R, V].
/// One block to a position and tile of classes. Warp w sums the frames t = w modulo 8 whose window holds the position.
template <typename Storage, typename Real = Working<Storage>>
__global__ void gather_lm_gradient(GatherShape shape, Rows<Storage> upstream, Rows<Storage> grad) {
  auto& shared = shared_storage<ScatterStorage<Real>>();
  const auto [position, tile] = split(blockIdx.x, shape.class_tiles());
  const auto [b, u] = split(position, shape.symbols + 1);
  TileSums<Real> own;
  for (int first = warp_index(); first < shape.frames; first += scatter_warps * warp_size) {
    const int t = first + lane_index() * scatter_warps;
    const int64_t start = t < shape.frames ? shape.ranges(b, t, 0) : -1;
    const bool in_window = start >= 0 && start <= u && u - start < shape.width;
    // A range that does not follow its frame's first gave a row of NaN, which depends on no row of `lm`.
    const bool holds = in_window && shape.ranges(b, t, u - start) == u;
    const int64_t row = holds ? upstream.offset(b, t, static_cast<int>(u - start)) : no_row;
    // Each lane has looked at one frame. The whole warp now adds the rows that they found, lowest lane first.
    for (unsigned left = __ballot_sync(all_lanes, holds); left != 0; left &= left - 1) {
      own.add(upstream, shuffle(row, __ffs(left) - 1), tile * class_tile, shape.classes);
    }
  }
  LOSSCHECK_UNROLL
  for (int i = 0; i < loads_per_lane; ++i) shared.sums[warp_index()][i * warp_size + lane_index()] = own.sums[i].sum;
  __syncthreads();  // Publishes the warps' sums.

  const int v = tile * class_tile + thread_index();
  if (thread_index() >= class_tile || v >= shape.classes) return;
  Real sum = 0;
  LOSSCHECK_UNROLL
  for (const auto& warp_sums : shared.sums) sum += warp_sums[thread_index()];
  grad.at(grad.offset(b, u), v) = to_output<Storage>(sum);
}

}  // namespace

void gather(const losscheck_problem& problem, const Sides& pruned, std::int32_t* status, void* stream) {
  const GatherShape shape(problem);
  const bool wants_am = pruned.am.data != nullptr;
  const bool wants_lm = pruned.lm.data != nullptr;
  with_storage(wants_am ? "am" : "lm", wants_am ? problem.am.dtype : problem.lm.dtype, [&](auto storage) {
    using Storage = decltype(storage);
    const Rows<Storage> none{};
    const auto am = wants_am ? shape.source_rows<Storage>("am", problem.am, shape.frames) : none;
    const auto lm = wants_lm ? shape.source_rows<Storage>("lm", problem.lm, shape.symbols + 1) : none;
    const auto am_pruned = wants_am ? shape.pruned_rows<Storage>("am_pruned", pruned.am) : none;
    const auto lm_pruned = wants_lm ? shape.pruned_rows<Storage>("lm_pruned", pruned.lm) : none;
    const int64_t threads = shape.batch * shape.frames * shape.width * warp_size;
    if (wants_am) launch_threads(gather_rows<Storage>, threads, stream, shape, am, am_pruned, false);
    if (wants_lm) launch_threads(gather_rows<Storage>, threads, stream, shape, lm, lm_pruned, true);
  });
  if (status != nullptr) launch_threads(gather_status, shape.batch * warp_size, stream, shape, status);
}

void gather_backward(const losscheck_problem& problem, const Sides& upstream, const Sides& gradients, void* stream) {
  const GatherShape shape(problem);
  const bool wants_am = gradients.am.data != nullptr;
  const bool wants_lm = gradients.lm.data != nullptr;
  with_storage(wants_am ? "grad_am" : "grad_lm", wants_am ? gradients.am.dtype : gradients.lm.dtype, [&](auto storage) {
    using Storage = decltype(storage);
    const Rows<Storage> none{};
    const auto from_am = wants_am ? shape.pruned_rows<Storage>("grad_am_pruned", upstream.am) : none;
    const auto from_lm = wants_lm ? shape.pruned_rows<Storage>("grad_lm_pruned", upstream.lm) : none;
    const auto grad_am = wants_am ? shape.source_rows<Storage>("grad_am", gradients.am, shape.frames) : none;
    const auto grad_lm = wants_lm ? shape.source_rows<Storage>("grad_lm", gradients.lm, shape.symbols + 1) : none;
    const int64_t tiles = shape.batch * shape.class_tiles();
    if (wants_am)
      launch_threads(gather_am_gradient<Storage>, tiles * shape.frames * warp_size, stream, shape, from_am, grad_am);
    if (wants_lm && tiles > 0) {
      launch(gather_lm_gradient<Storage>, tiles * (shape.symbols + 1), scatter_warps * warp_size, stream, shape,
             from_lm, grad_lm);
    }
  });
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
