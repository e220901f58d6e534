#include "kernels/device/tile_product.h"
#include "kernels/ops/deep_simple.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// One warp to a frame: each node's counts, and their sums over the positions.
template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_frame_counts(Simple<Storage> simple) {
  const Batch& batch = simple.lattice.batch;
  const int64_t frame = global_warp();
  const auto [b, t] = split(frame, batch.frames);
  if (b >= batch.size) return;
  const Sequence sequence = batch.sequences[b];
  if (t >= sequence.frames || sequence.has_paths == 0) return;

  const int64_t first = simple.pair_index(b, t, 0);
  CompensatedSum<Real> own_blanks;
  CompensatedSum<Real> own_labels;
  for (int u = lane_index(); u <= sequence.symbols; u += warp_size) {
    const ArcValues<Real> used = simple.lattice.counts(b, t, u);
    const Real product = simple.pairs[first + u].product;
    simple.counts[first + u] = used;
    simple.pair_weights[first + u] = product > 0 ? simple.joint_scale.high * (used.blank + used.symbol) / product : 0;
    own_blanks.add(used.blank);
    own_labels.add(used.symbol);
  }
  const Real blanks = group_sum(own_blanks.sum);
  const Real labels = group_sum(own_labels.sum);
  __syncwarp();  // Publishes the counts.

  for (int slot = lane_index(); slot < sequence.slots; slot += warp_size) {
    const int v = batch.class_of_slot[b * batch.slots + slot];
    CompensatedSum<Real> used;
    for (int u = 0; u < sequence.symbols; ++u) {
      if (batch.label(b, u) == v) used.add(simple.counts[first + u].symbol);
    }
    simple.frame_counts[frame * batch.slots + slot] = slot == 0 ? blanks : used.sum;
  }
  if (lane_index() == 0) simple.frame_nodes[frame] = blanks + labels;
}

/// One warp to a position: its counts, summed over the frames.
template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_position_counts(Simple<Storage> simple) {
  const Batch& batch = simple.lattice.batch;
  const auto [b, u] = split(global_warp(), batch.positions());
  if (b >= batch.size || u > batch.sequences[b].symbols || batch.sequences[b].has_paths == 0) return;
  CompensatedSum<Real> blanks;
  CompensatedSum<Real> labels;
  for (int t = lane_index(); t < batch.sequences[b].frames; t += warp_size) {
    const ArcValues<Real> used = simple.counts[simple.pair_index(b, t, u)];
    blanks.add(used.blank);
    labels.add(used.symbol);
  }
  const ArcValues<Real> sums{.blank = group_sum(blanks.sum), .symbol = group_sum(labels.sum)};
  if (lane_index() == 0) simple.position_counts[global_warp()] = sums;
}

template <typename Storage, typename Real = Working<Storage>>
__device__ Real frame_count(const Simple<Storage>& simple, int64_t b, int t, int v) {
  const Batch& batch = simple.lattice.batch;
  const int slot = batch.slot(b, v);
  return slot == Batch::no_slot ? 0 : simple.frame_counts[(b * batch.frames + t) * batch.slots + slot];
}

/// The softmax term of the acoustic part, before its scale.
template <typename Storage, typename Real = Working<Storage>>
__device__ Real acoustic_term(const Simple<Storage>& simple, int64_t b, int t, int v) {
  const Real nodes = simple.frame_nodes[b * simple.am.rows + t];
  if (!simple.lattice.batch.sequences[b].has(Sequence::deep))
    return nodes * to_plain(extended_exp(simple.acoustic_score(b, t, v)));
  const WideSimple<Storage> wide{simple};
  return nodes * static_cast<Real>(share_of(wide.acoustic_term(b, t, v), wide.acoustic_normaliser(b, t)));
}

/// One thread to a sequence and class.
template <typename Storage, typename Real>
__global__ void simple_unigram_gradient_parts(Simple<Storage> simple, LossWeights<Real> grad_loss) {
  const Batch& batch = simple.lattice.batch;
  const auto [b, v] = split(global_thread(), batch.classes);
  if (b >= batch.size) return;
  if (batch.sequences[b].is_unresolved()) {
    simple.unigram_gradient_parts[global_thread()] = canonical_nan<Real>();
    return;
  }
  const int frames = batch.sequences[b].has_paths != 0 ? batch.sequences[b].frames : 0;
  CompensatedSum<Real> sum;
  for (int t = 0; t < frames; ++t) sum.add(acoustic_term(simple, b, t, v) - frame_count(simple, b, t, v));
  simple.unigram_gradient_parts[global_thread()] = frames > 0 ? grad_loss(b) * simple.am_scale.high * sum.sum : 0;
}

template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_unigram_gradient(Simple<Storage> simple) {
  const Batch& batch = simple.lattice.batch;
  const int64_t v = global_thread();
  if (v >= batch.classes) return;
  CompensatedSum<Real> sum;
  for (int64_t b = 0; b < batch.size; ++b) sum.add(simple.unigram_gradient_parts[b * batch.classes + v]);
  simple.unigram_gradient[v] = sum.sum;
}

/// The gradient with respect to one row's log-probability of class v, through the unigram.
template <typename Storage, typename Real = Working<Storage>>
__device__ Real through_unigram(const Simple<Storage>& simple, int64_t b, int u, int v) {
  const Real gradient = simple.unigram_gradient[v];
  if (gradient == 0) return 0;
  if (!is_anchored(simple.log_unigram[v]))
    return gradient * to_plain(extended_exp(simple.lm.log_score(b, u, v) - simple.log_unigram[v]));
  const WideSimple<Storage> wide{simple};
  return gradient * static_cast<Real>(share_of(simple.lm.wide_score(b, u, v), wide.log_unigram(v)));
}

/// One warp to a row of `lm`.
template <typename Storage, typename Real = Working<Storage>>
__global__ void simple_unigram_projections(Simple<Storage> simple) {
  const Batch& batch = simple.lattice.batch;
  const auto [b, u] = split(global_warp(), batch.positions());
  if (b >= batch.size) return;
  CompensatedSum<Real> sum;
  for (int v = lane_index(); v < batch.classes; v += warp_size) sum.add(through_unigram(simple, b, u, v));
  const Real projection = group_sum(sum.sum);
  if (lane_index() == 0) simple.unigram_projections[global_warp()] = projection;
}

/// The joint softmax of a hard pair.
template <typename Storage, typename Real = Working<Storage>>
__device__ Real hard_probability(const Simple<Storage>& simple, int64_t b, int t, int u, int v) {
  const TwoFloat<Real> log_normaliser = simple.pairs[simple.pair_index(b, t, u)].log_normaliser;
  if (!is_anchored(log_normaliser))
    return to_plain(extended_exp(simple.unnormalised_score(b, t, u, v) - log_normaliser));
  const WideSimple<Storage> wide{simple};
  return static_cast<Real>(share_of(wide.joint_term(b, t, u, v), wide.joint_normaliser(b, t, u)));
}

/// What the matrix product leaves out of one element: the hard pairs in a row of `am` or of `lm`.
template <typename Storage, typename Real = Working<Storage>>
__device__ Real hard_terms(const Simple<Storage>& simple, bool is_lm, int64_t b, int row, int v, int depth) {
  CompensatedSum<Real> sum;
  for (int other = 0; other < depth; ++other) {
    const int t = is_lm ? other : row;
    const int u = is_lm ? row : other;
    if (simple.pairs[simple.pair_index(b, t, u)].product != 0) continue;
    const ArcValues<Real> used = simple.counts[simple.pair_index(b, t, u)];
    const Real node = used.blank + used.symbol;
    if (node > 0) sum.add(node * hard_probability(simple, b, t, u, v));
  }
  return simple.joint_scale.high * sum.sum;
}

/// The terms of `grad_am` beside the joint softmax.
template <typename Storage, typename Real = Working<Storage>>
__device__ Real am_terms(const Simple<Storage>& simple, int64_t b, int t, int v) {
  const Real smoothing = simple.uses_unigram() ? simple.am_scale.high * acoustic_term(simple, b, t, v) : 0;
  return smoothing - (1 - simple.lm_scale.high) * frame_count(simple, b, t, v);
}

/// The terms of `grad_lm` beside the joint softmax and the unigram. `probability` is softmax(lm[u])[v].
template <typename Storage, typename Real>
__device__ Real lm_terms(const Simple<Storage>& simple, int64_t b, int u, int v, Real probability) {
  const Batch& batch = simple.lattice.batch;
  const ArcValues<Real> counts = simple.position_counts[b * batch.positions() + u];
  const bool is_label = u < batch.sequences[b].symbols && batch.label(b, u) == v;
  Real used = is_label ? counts.symbol : 0;
  if (v == batch.blank) used = counts.blank;
  return simple.lm_scale.high * (counts.blank + counts.symbol) * probability - (1 - simple.am_scale.high) * used;
}

/// One block to a tile of `grad_am` [B, T, V] or `grad_lm` [B, U+1, V]. With A and L the softmaxes of the two sides:
///
///   grad_am[t, v] = grad_loss * (A[t, v] * sum_u pair_weights[t, u] L[u, v] + hard_terms + am_terms)
///   grad_lm[u, v] = grad_loss * (L[u, v] * sum_t pair_weights[t, u] A[t, v] + hard_terms + lm_terms)
///                   + through_unigram - L[u, v] * unigram_projections[u]
template <bool IsLm, typename Storage, typename Real>
__global__ void __launch_bounds__(product_threads)
    simple_gradient(Simple<Storage> simple, ProductGrid grid, Rows<Storage> grad, LossWeights<Real> grad_loss) {
  const Batch& batch = simple.lattice.batch;
  const ProductGrid::Tile tile = grid.own_tile();
  const int64_t b = tile.b;
  const Sequence sequence = batch.sequences[b];
  const Side<Storage>& own = IsLm ? simple.lm : simple.am;
  const Side<Storage>& other = IsLm ? simple.am : simple.lm;
  const int own_rows = IsLm ? sequence.symbols + 1 : sequence.frames;
  const int other_rows = IsLm ? sequence.frames : sequence.symbols + 1;
  const int rows = sequence.frames == 0 ? 0 : own_rows;
  const int depth = sequence.has_paths == 0 || tile.row >= rows ? 0 : other_rows;

  const int64_t first_pair = IsLm ? simple.pair_index(b, 0, tile.row) : simple.pair_index(b, tile.row, 0);
  const Operand<Real> weights{
      .data = simple.pair_weights + first_pair, .stride = simple.lm.rows, .count = rows - tile.row};
  const Operand<Real> classes{.data = other.probabilities + b * other.rows * batch.classes + tile.column,
                              .stride = batch.classes,
                              .count = batch.classes - tile.column};
  auto& shared = shared_storage<ProductStorage<Real>>();
  tile_product<!IsLm, false>(weights, classes, depth, own.rows - tile.row, shared, [&](int i, int j, Real product) {
    const int row = tile.row + i;
    const int v = tile.column + j;
    const Real* probability = own.probabilities + (b * own.rows + row) * batch.classes + v;
    Real value = row < rows && sequence.invalid != 0 ? canonical_nan<Real>() : 0;
    if (row < rows && depth > 0) {
      Real joint = *probability * product;
      if (sequence.has(Sequence::hard_pairs)) joint += hard_terms(simple, IsLm, b, row, v, depth);
      value = grad_loss(b) * (joint + (IsLm ? lm_terms(simple, b, row, v, *probability) : am_terms(simple, b, row, v)));
    }
    if (IsLm && simple.uses_unigram()) {
      const Real projection = simple.unigram_projections[b * own.rows + row];
      value += through_unigram(simple, b, row, v) - (projection == 0 ? 0 : *probability * projection);
    }
    grad.at(grad.offset(b, row), v) = to_output<Storage>(value);
  });
}

}  // namespace

template <typename Storage>
void Simple<Storage>::write_gradients(const Rows<Storage>& grad_am, const Rows<Storage>& grad_lm,
                                      LossWeights<Real> grad_loss, void* stream) const {
  const Batch& batch = lattice.batch;
  const int64_t position_threads = batch.size * batch.positions() * warp_size;
  launch_threads(simple_frame_counts<Storage>, batch.size * batch.frames * warp_size, stream, *this);
  launch_threads(simple_position_counts<Storage>, position_threads, stream, *this);
  if (uses_unigram()) {
    launch_threads(simple_unigram_gradient_parts<Storage, Real>, batch.size * batch.classes, stream, *this, grad_loss);
    launch_threads(simple_unigram_gradient<Storage>, batch.classes, stream, *this);
    launch_threads(simple_unigram_projections<Storage>, position_threads, stream, *this);
  }
  const auto launch_side = [&](auto kernel, int rows, const Rows<Storage>& grad) {
    const ProductGrid grid(rows, batch.classes);
    if (rows > 0) launch(kernel, grid.blocks(batch.size), product_threads, stream, *this, grid, grad, grad_loss);
  };
  launch_side(simple_gradient<false, Storage, Real>, am.rows, grad_am);
  launch_side(simple_gradient<true, Storage, Real>, lm.rows, grad_lm);
}

template void Simple<Half>::write_gradients(const Rows<Half>&, const Rows<Half>&, LossWeights<float>, void*) const;
template void Simple<Bfloat>::write_gradients(const Rows<Bfloat>&, const Rows<Bfloat>&, LossWeights<float>,
                                              void*) const;
template void Simple<float>::write_gradients(const Rows<float>&, const Rows<float>&, LossWeights<float>, void*) const;
template void Simple<double>::write_gradients(const Rows<double>&, const Rows<double>&, LossWeights<double>,
                                              void*) const;

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
