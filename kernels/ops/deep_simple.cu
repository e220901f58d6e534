#include "kernels/ops/deep_simple.h"

#include "kernels/lattices/deep_transducer.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// A Wide holds one huge number beside ordinary ones. A second huge one lies in its low part, and swamps the rest.
constexpr double largest_low_part = 0x1p12;

/// The sum of exp(term(i)) for i below `count`, and the index of its largest term.
struct Anchor {
  LogSum sum;
  int64_t peak_index = 0;

  template <typename Term>
  __device__ Anchor(int64_t count, Term term) {
    for (int64_t i = 0; i < count; ++i) {
      if (sum.add(term(i))) peak_index = i;
    }
  }
};

/// One thread to a class: anchors its unigram, if that is too low for a TwoFloat. If no sequence is deep, nothing can
/// give such a class any weight, so it is stored as masked.
template <typename Storage, typename Real = Working<Storage>>
__global__ void deep_unigram(Simple<Storage> simple) {
  const Batch& batch = simple.lattice.batch;
  if (global_thread() >= batch.classes) return;
  const auto v = static_cast<int>(global_thread());
  if (!is_anchored(simple.log_unigram[v])) return;
  bool needed = false;
  for (int64_t b = 0; b < batch.size; ++b) needed = needed || batch.sequences[b].is_deep();
  if (!needed) {
    simple.log_unigram[v] = {-Format<Real>::infinity, 0};
    return;
  }
  const WideSimple<Storage> wide{simple};
  const Anchor anchor(batch.size * simple.lm.rows, [&](int64_t row) { return wide.unigram_term(row, v); });
  simple.log_unigram[v] = anchored<Real>(anchor.peak_index, anchor.sum.sum);
}

/// Anchors a normaliser over the classes, if it needs that.
template <typename Real, typename Term>
__device__ void anchor_normaliser(TwoFloat<Real>& stored, Sequence& sequence, int classes, Term term) {
  if (!is_anchored(stored)) return;
  const Anchor anchor(classes, [&](int64_t v) { return term(static_cast<int>(v)); });
  stored = anchored<Real>(anchor.peak_index, anchor.sum.sum);
  if (fabs(anchor.sum.peak.low) > largest_low_part) sequence.mark(Sequence::unresolved);
}

/// Anchors those of sequence b's joint and acoustic normalisers that need it. All threads must call it.
template <typename Storage>
__device__ void anchor_normalisers(const Simple<Storage>& simple, int64_t b) {
  const Batch& batch = simple.lattice.batch;
  const WideSimple<Storage> wide{simple};
  Sequence& sequence = batch.sequences[b];
  const int positions = sequence.symbols + 1;
  for (int64_t i = thread_index(); i < int64_t{sequence.frames} * positions; i += block_size()) {
    const Split pair = split(i, positions);
    const auto t = static_cast<int>(pair.outer);
    const int u = pair.inner;
    anchor_normaliser(simple.pairs[simple.pair_index(b, t, u)].log_normaliser, sequence, batch.classes,
                      [&](int v) { return wide.joint_term(b, t, u, v); });
    if (u > 0 || !simple.uses_unigram()) continue;
    anchor_normaliser(simple.acoustic_normalisers[b * batch.frames + t], sequence, batch.classes,
                      [&](int v) { return wide.acoustic_term(b, t, v); });
  }
  __syncthreads();  // Publishes the anchors.
}

template <typename Storage>
struct DeepSimpleScores {
  Simple<Storage> simple;
  double lm_scale;
  double am_scale;

  __device__ WideArcs operator()(DeepNode node) const {
    const Batch& batch = simple.lattice.batch;
    WideArcs scores;
    if (!node.has_arcs) return scores;
    scores.blank = score(node, batch.blank);
    if (node.u < batch.sequences[node.b].symbols) scores.symbol = score(node, batch.label(node.b, node.u));
    return scores;
  }

  /// A term whose scale is 0 is left out, so that a mask in it does not give 0 * -inf.
  [[nodiscard]] __device__ Wide score(DeepNode node, int v) const {
    const WideSimple<Storage> wide{simple};
    const auto [b, t, u, has_arcs] = node;
    Wide sum{0, 0};
    if (simple.joint_scale.high != 0) {
      const Wide joint_scale = exact_sum(1.0, -am_scale) - Wide{lm_scale, 0};
      sum = joint_scale * (wide.joint_term(b, t, u, v) - wide.joint_normaliser(b, t, u));
    }
    if (simple.lm_scale.high != 0) sum = sum + Wide{lm_scale, 0} * simple.lm.wide_score(b, u, v);
    if (simple.uses_unigram())
      sum = sum + Wide{am_scale, 0} * (wide.acoustic_term(b, t, v) - wide.acoustic_normaliser(b, t));
    return sum;
  }
};

template <typename Storage>
using DeepSimpleGraph = RnntGraph<DeepSimpleScores<Storage>>;

template <typename Storage, typename Real>
__global__ void __launch_bounds__(most_deep_threads)
    deep_simple(DeepSimpleGraph<Storage> graph, DeepOutput<Real> output) {
  const Simple<Storage>& simple = graph.scores.simple;
  if (!simple.lattice.batch.sequences[blockIdx.x].is_deep()) return;
  anchor_normalisers(simple, blockIdx.x);
  DeepTransducer<Real, DeepSimpleGraph<Storage>>(simple.lattice, graph, blockIdx.x).solve(output);
}

}  // namespace

template <typename Storage>
void Simple<Storage>::solve_deep(const losscheck_problem& problem, const DeepOutput<Real>& output, void* stream) const {
  const Batch& batch = lattice.batch;
  if (uses_unigram()) launch_threads(deep_unigram<Storage>, batch.classes, stream, *this);
  const DeepSimpleGraph<Storage> graph{
      .scores = {.simple = *this, .lm_scale = problem.lm_only_scale, .am_scale = problem.am_only_scale},
      .sequences = batch.sequences,
      .topology = problem.topology,
      .delay_penalty = problem.delay_penalty};
  launch_deep(deep_simple<Storage, Real>, batch, stream, graph, output);
}

template void Simple<Half>::solve_deep(const losscheck_problem&, const DeepOutput<float>&, void*) const;
template void Simple<Bfloat>::solve_deep(const losscheck_problem&, const DeepOutput<float>&, void*) const;
template void Simple<float>::solve_deep(const losscheck_problem&, const DeepOutput<float>&, void*) const;
template void Simple<double>::solve_deep(const losscheck_problem&, const DeepOutput<double>&, void*) const;

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
