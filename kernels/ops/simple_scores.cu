#include "kernels/device/tile_product.h"
#include "kernels/ops/simple.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// Under a mask of the lowest float, the logarithm could round to -inf.
template <typename Real>
__device__ TwoFloat<Real> finite_log(Extended<Real> sum) {
  const TwoFloat<Real> value = extended_log(sum);
  return sum.is_zero() || is_finite(value.high) ? value : TwoFloat<Real>{-Format<Real>::largest, 0};
}

/// A wholly masked row gets 0, so that its scores stay at -inf.
template <typename Real>
__device__ TwoFloat<Real> log_normaliser_of(Extended<Real> sum) {
  return sum.is_zero() ? TwoFloat<Real>{0, 0} : finite_log(sum);
}

/// Fills in one side's `probabilities` and `logs`.
/// With `whole_batch`, padding counts too, and a bad row spoils every sequence.
template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_softmax(Batch batch, Side<Storage> side, RowPlan plan, bool is_lm, bool whole_batch) {
  const int64_t own = plan.owned_row();
  const auto [b, row] = split(greater<int64_t>(own, 0), side.rows);
  const Sequence& sequence = batch.sequences[b];
  const bool inside = is_lm ? row <= sequence.symbols && sequence.frames > 0 : row < sequence.frames;
  const int64_t own_row = own >= 0 && (inside || whole_batch) ? side.inputs.offset(b, row) : no_row;
  const Normaliser<Real> own_normaliser = normalise_rows(plan, side.inputs, own_row);
  if (own_row != no_row) {
    side.logs[own] = {.shift = own_normaliser.shift,
                      .log_scale = extended_log(Extended<Real>{own_normaliser.scale, 0})};
    if (!own_normaliser.is_valid()) {
      const int64_t first = whole_batch ? 0 : b;
      const int64_t end = whole_batch ? batch.size : b + 1;
      for (int64_t other = first; other < end; ++other) {
        if (batch.sequences[other].frames > 0) batch.mark_invalid(other);
      }
    }
  }

  for_each_pass(plan, own_row != no_row, [&](RowPass pass) {
    const int64_t input = shuffle(own_row, pass.owner);
    const int64_t output = shuffle(own, pass.owner) * batch.classes;
    const Normaliser<Real> normaliser = shuffle(own_normaliser, pass.owner);
    if (input == no_row) return;
    for (int v = pass.member; v < batch.classes; v += plan.group()) {
      side.probabilities[output + v] = to_plain(normaliser.weight(side.inputs.load(input, v)));
    }
  });
}

/// One thread to a sequence and class.
template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_unigram_parts(Simple<Storage> simple) {
  const auto [b, v] = split(global_thread(), simple.lattice.batch.classes);
  if (b >= simple.lattice.batch.size) return;
  ExtendedSum<Real> sum;
  for (int u = 0; u < simple.lm.rows; ++u) sum.add(extended_exp(simple.lm.log_score(b, u, v)));
  simple.unigram_parts[global_thread()] = sum.value();
}

template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_unigram(Simple<Storage> simple) {
  const Batch& batch = simple.lattice.batch;
  const int64_t v = global_thread();
  if (v >= batch.classes) return;
  ExtendedSum<Real> sum;
  for (int64_t b = 0; b < batch.size; ++b) sum.add(simple.unigram_parts[b * batch.classes + v]);
  simple.log_unigram[v] = finite_log(sum.value());  // A sum, not a mean: a common factor cancels in every use.
}

/// One warp to a frame: its acoustic normaliser is the log of the sum over v of softmax(am[t])[v] * unigram[v].
template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_acoustic(Simple<Storage> simple) {
  const Batch& batch = simple.lattice.batch;
  const auto [b, t] = split(global_warp(), batch.frames);
  if (b >= batch.size || t >= batch.sequences[b].frames) return;
  ExtendedSum<Real> sum;
  for (int v = lane_index(); v < batch.classes; v += warp_size) {
    sum.add(extended_exp(simple.am.log_score(b, t, v) + simple.log_unigram[v]));
  }
  const Extended<Real> total = group_sum(sum.value());
  if (lane_index() != 0) return;
  const TwoFloat<Real> log_normaliser = log_normaliser_of(total);
  simple.acoustic_normalisers[global_warp()] = log_normaliser;
  if (log_normaliser.high < -deep_score) batch.sequences[b].mark(Sequence::deep);
}

/// One block to a tile of pairs: product[t, u] = dot(softmax(am[t]), softmax(lm[u])).
template <typename Storage, typename Real = Working<Storage>>
__global__ void __launch_bounds__(product_threads) simple_products(Simple<Storage> simple, ProductGrid grid) {
  const Batch& batch = simple.lattice.batch;
  const ProductGrid::Tile tile = grid.own_tile();
  const Sequence& sequence = batch.sequences[tile.b];
  const auto operand = [&](const Side<Storage>& side, int first, int count) {
    return Operand<Real>{.data = side.probabilities + (tile.b * side.rows + first) * batch.classes,
                         .stride = batch.classes,
                         .count = count - first};
  };
  const Operand<Real> frames = operand(simple.am, tile.row, sequence.frames);
  const Operand<Real> positions = operand(simple.lm, tile.column, sequence.symbols + 1);
  if (frames.count <= 0 || positions.count <= 0) return;
  tile_product<true, true>(frames, positions, batch.classes, frames.count, shared_storage<ProductStorage<Real>>(),
                           [&](int i, int j, Real product) {
                             simple.pairs[simple.pair_index(tile.b, tile.row + i, tile.column + j)].product = product;
                           });
}

/// joint_scale * logsoftmax(am[t] + lm[u]) + lm_scale * logsoftmax(lm[u]) + am_scale * logsoftmax(am[t] + log unigram)
///
/// A term whose scale is 0 is left out, so that a mask in it does not give 0 * -inf.
template <typename Storage, typename Real>
__device__ TwoFloat<Real> smoothed_score(const Simple<Storage>& simple, const Pair<Real>& pair, int64_t b, int t, int u,
                                         int v) {
  TwoFloat<Real> score{0, 0};
  if (simple.joint_scale.high != 0)
    score = simple.joint_scale * (simple.unnormalised_score(b, t, u, v) - pair.log_normaliser);
  if (simple.lm_scale.high != 0) score = score + simple.lm_scale * simple.lm.log_score(b, u, v);
  if (simple.uses_unigram()) score = score + simple.am_scale * simple.acoustic_score(b, t, v);
  return score;
}

/// One thread to a pair.
template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_arcs(Simple<Storage> simple) {
  const TransducerLattice<Real>& lattice = simple.lattice;
  const Batch& batch = lattice.batch;
  const auto [frame, u] = split(global_thread(), batch.positions());
  const auto [b, t] = split(frame, batch.frames);
  if (b >= batch.size) return;
  Sequence& sequence = batch.sequences[b];
  if (t >= sequence.frames || u > sequence.symbols) return;

  // Far enough above the smallest normal number that the probabilities which were flushed to 0 do not matter.
  constexpr auto least_product = static_cast<Real>(Format<Real>::is_float ? 0x1p-64 : 0x1p-512);
  Pair<Real> pair{.log_normaliser = {0, 0}, .product = simple.pairs[global_thread()].product};
  Extended<Real> normaliser{.mantissa = pair.product, .exponent = 0};
  if (!(pair.product >= least_product)) {
    ExtendedSum<Real> sum;
    for (int v = 0; v < batch.classes; ++v) sum.add(extended_exp(simple.unnormalised_score(b, t, u, v)));
    normaliser = sum.value();
    pair.product = 0;
    sequence.mark(Sequence::hard_pairs);
  }
  pair.log_normaliser = log_normaliser_of(normaliser);
  simple.pairs[global_thread()] = pair;
  if (pair.log_normaliser.high < -deep_score) sequence.mark(Sequence::deep);

  Arcs<Real> arcs{.blank = extended_exp(smoothed_score(simple, pair, b, t, u, batch.blank)),
                  .symbol = Extended<Real>::zero()};
  if (u < sequence.symbols) {
    arcs.symbol = extended_exp(smoothed_score(simple, pair, b, t, u, batch.label(b, u)) +
                               lattice.delay_bonus(sequence.frames, t));
  }
  lattice.arcs[lattice.layout(b, t, u)] = arcs;
}

}  // namespace

template <typename Storage>
void Simple<Storage>::fill_arcs(void* stream) const {
  const Batch& batch = lattice.batch;
  const int64_t frames = batch.size * batch.frames;
  const RowPlan am_plan(frames, batch.classes);
  const RowPlan lm_plan(batch.size * batch.positions(), batch.classes);
  launch_threads(simple_softmax<Storage>, am_plan.threads(), stream, batch, am, am_plan, false, false);
  launch_threads(simple_softmax<Storage>, lm_plan.threads(), stream, batch, lm, lm_plan, true, uses_unigram());
  if (uses_unigram()) {
    launch_threads(simple_unigram_parts<Storage>, batch.size * batch.classes, stream, *this);
    launch_threads(simple_unigram<Storage>, batch.classes, stream, *this);
    launch_threads(simple_acoustic<Storage>, frames * warp_size, stream, *this);
  }
  const ProductGrid grid(batch.frames, batch.positions());
  if (frames > 0) launch(simple_products<Storage>, grid.blocks(batch.size), product_threads, stream, *this, grid);
  launch_threads(simple_arcs<Storage>, frames * batch.positions(), stream, *this);
}

template void Simple<Half>::fill_arcs(void*) const;
template void Simple<Bfloat>::fill_arcs(void*) const;
template void Simple<float>::fill_arcs(void*) const;
template void Simple<double>::fill_arcs(void*) const;

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
