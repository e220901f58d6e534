// The multi-blank transducer. Its labels and its softmax go through the joiner's stages, and its blanks through these.
//
// Blank k is class blank - k, and leads from (t, u) to (t + duration k, u) unless that passes frame T. Blank 0 is the
// ordinary one, whose duration is 1. The symbol arc leads to (t, u + 1).
#include "kernels/lattices/deep_transducer.h"
#include "kernels/lattices/jump_lattice.h"
#include "kernels/ops/joiner.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// A `Lattice` of jump_lattice.h. Move k is blank k, and the last move is the symbol.
template <typename Real>
struct MultiBlankLattice {
  TransducerLattice<Real> tokens;
  int blanks;                     ///< D + 1
  int64_t plane;                  ///< B * cells
  Extended<Real>* blank_weights;  ///< [D + 1, B, cells]
  Real* blank_probabilities;  ///< [D + 1, B, cells], without sigma. Kept since the gradient may overwrite the logits.
  Real* blank_flows;          ///< [D + 1, B, cells]

  MultiBlankLattice(const TransducerLattice<Real>& lattice, int64_t big_blanks, Arena& arena)
      : tokens(lattice),
        blanks(static_cast<int>(big_blanks) + 1),
        plane(tokens.batch.size * tokens.layout.cells_per_sequence()),
        blank_weights(arena.take<Extended<Real>>({blanks, plane})),
        blank_probabilities(arena.take<Real>({tokens.loss_only ? 0 : blanks, plane})),
        blank_flows(arena.take<Real>({tokens.loss_only ? 0 : blanks, plane})) {}

  [[nodiscard]] __device__ int moves() const { return blanks + 1; }
  [[nodiscard]] __device__ bool is_symbol(int i) const { return i == blanks; }
  [[nodiscard]] __device__ int duration(int i) const {
    if (is_symbol(i)) return 0;
    return i == 0 ? 1 : tokens.batch.durations[i - 1];
  }

  [[nodiscard]] __device__ Extended<Real> arriving(int64_t b, const Sequence& sequence, int t, int u) const {
    Extended<Real> sum = t == 0 && u == 0 ? Extended<Real>::one() : Extended<Real>::zero();
    for (int k = 0; k < blanks; ++k) {
      const int from = t - duration(k);
      if (from < 0) continue;
      const int64_t cell = tokens.layout(b, from, u);
      sum = sum + tokens.alpha[cell] * blank_weights[k * plane + cell];
    }
    if (u > 0 && t < sequence.frames) {
      const int64_t cell = tokens.layout(b, t, u - 1);
      sum = sum + tokens.alpha[cell] * tokens.arcs[cell].symbol;
    }
    return sum;
  }

  [[nodiscard]] __device__ Arcs<Real> onward(int64_t b, const Sequence& sequence, int t, int u, int i) const {
    const int64_t cell = tokens.layout(b, t, u);
    const int to = t + duration(i);
    Arcs<Real> ways{.blank = Extended<Real>::zero(), .symbol = Extended<Real>::zero()};
    if (is_symbol(i)) {
      if (u < sequence.symbols) ways.symbol = tokens.arcs[cell].symbol * tokens.beta[tokens.layout(b, t, u + 1)];
    } else if (to <= sequence.frames) {
      ways.blank = blank_weights[i * plane + cell] * tokens.beta[tokens.layout(b, to, u)];
    }
    return ways;
  }

  __device__ void record(int64_t cell, int i, Real flow) const {
    if (!is_symbol(i)) blank_flows[i * plane + cell] = flow;
  }
};

/// One thread to a node. It takes the row's normaliser from the joiner, and so reads only the blanks' logits.
/// `logits` is [B, T, U+1, V], and `records` [B, T, U+1].
template <typename Storage, typename Real>
__global__ void multi_blank_scores(MultiBlankLattice<Real> lattice, Rows<Storage> logits,
                                   const RowRecord<Real>* records, TwoFloat<Real> discount) {
  const TransducerLattice<Real>& tokens = lattice.tokens;
  const Batch& batch = tokens.batch;
  const auto [b, t, u, has_arcs] = tokens.own_node();
  if (!has_arcs) return;
  const Normaliser<Real> normaliser = records[(b * batch.frames + t) * batch.positions() + u].normaliser;
  const int64_t row = logits.offset(b, t, u);
  const int64_t cell = tokens.layout(b, t, u);
  for (int k = 0; k < lattice.blanks; ++k) {
    const Real input = logits.load(row, batch.blank - k);
    lattice.blank_weights[k * lattice.plane + cell] = normaliser.weight(input, discount);
    if (!tokens.loss_only) lattice.blank_probabilities[k * lattice.plane + cell] = normaliser.probability(input);
  }
}

/// grad[blank - k] = grad_loss * (node * probability - used), for each blank k. `grad` is [B, T, U+1, V].
/// One thread to a node. It replaces what the joiner wrote, which counts every blank's arc as the ordinary blank's.
template <typename Storage, typename Real>
__global__ void multi_blank_gradient(MultiBlankLattice<Real> lattice, Rows<Storage> grad, LossWeights<Real> grad_loss) {
  const TransducerLattice<Real>& tokens = lattice.tokens;
  const auto [b, t, u, has_arcs] = tokens.own_node();
  if (!has_arcs || tokens.batch.sequences[b].has_paths == 0) return;
  const ArcValues<Real> counts = tokens.counts(b, t, u);
  const Real node = counts.blank + counts.symbol;
  if (node == 0) return;
  const int64_t row = grad.offset(b, t, u);
  for (int k = 0; k < lattice.blanks; ++k) {
    const int64_t cell = k * lattice.plane + tokens.layout(b, t, u);
    const Real used = occupancy_of(lattice.blank_flows[cell], tokens.cut(b, t, u));
    const Real value = grad_loss(b) * fma(node, lattice.blank_probabilities[cell], -used);
    grad.at(row, tokens.batch.blank - k) = to_output<Storage>(value);
  }
}

/// The same arcs, for a deep sequence.
template <typename Storage>
struct MultiBlankGraph {
  using Real = Working<Storage>;

  MultiBlankLattice<Real> lattice;
  Rows<Storage> logits;  ///< [B, T, U+1, V]
  RowPlan plan;
  double sigma;

  struct Row {
    WideArcs tokens;
    Normaliser<Real> normaliser;
  };

  [[nodiscard]] __device__ Wide score(DeepNode node, Normaliser<Real> normaliser, int v) const {
    return normaliser.wide_score(logits.load(logits.offset(node.b, node.t, node.u), v)) + Wide{-sigma, 0};
  }

  [[nodiscard]] __device__ Row row(DeepNode node) const {
    const Batch& batch = lattice.tokens.batch;
    const int64_t own_row = node.has_arcs ? logits.offset(node.b, node.t, node.u) : no_row;
    const Normaliser<Real> normaliser = normalise_rows(plan.for_all_lanes(), logits, own_row);
    WideArcs tokens;
    if (!node.has_arcs) return {.tokens = tokens, .normaliser = normaliser};
    tokens.blank = score(node, normaliser, batch.blank);
    if (node.u < batch.sequences[node.b].symbols) tokens.symbol = score(node, normaliser, batch.label(node.b, node.u));
    return {.tokens = tokens, .normaliser = normaliser};
  }
  [[nodiscard]] __device__ int moves() const { return lattice.moves(); }
  [[nodiscard]] __device__ Move move(DeepNode node, const Row& own, int i) const {
    const Batch& batch = lattice.tokens.batch;
    const int to = node.t + lattice.duration(i);
    WideArcs arcs;
    if (lattice.is_symbol(i)) {
      arcs.symbol = own.tokens.symbol;
    } else if (to <= batch.sequences[node.b].frames) {
      arcs.blank = score(node, own.normaliser, batch.blank - i);
    }
    return {.scores = arcs, .blank_frame = to, .symbol_frame = to};
  }
  __device__ void record(int64_t cell, int i, double flow) const { lattice.record(cell, i, static_cast<Real>(flow)); }
};

template <typename Storage>
class MultiBlank final : public Loss {
  using Real = Working<Storage>;

 public:
  MultiBlank(const losscheck_problem& problem, Arena& arena)
      : problem_(problem), joiner_(problem, arena), lattice_(joiner_.lattice, problem.duration_count, arena) {}

  void forward(void* loss, std::int32_t* status, void* stream) const override {
    const TransducerLattice<Real>& tokens = lattice_.tokens;
    const Rows<Storage> logits = joiner_.rows(problem_, "logits", problem_.logits);
    tokens.batch.prepare(problem_, status, stream);
    joiner_.fill_arcs(logits, stream);
    launch_threads(multi_blank_scores<Storage, Real>, tokens.node_threads(), stream, lattice_, logits, joiner_.records,
                   joiner_.discount);
    const LossOutput<Real> output(problem_, loss);
    solve_jumps(lattice_, output, stream);

    const MultiBlankGraph<Storage> graph{
        .lattice = lattice_, .logits = logits, .plan = joiner_.plan, .sigma = problem_.sigma};
    launch_deep(deep_transducer<Real, MultiBlankGraph<Storage>>, tokens.batch, stream, tokens, graph,
                DeepOutput<Real>{.output = output, .status = status});
  }

  void backward(const Gradients& gradients, void* stream) const override {
    const Rows<Storage> grad = joiner_.rows(problem_, "grad", gradients.grad);
    const LossWeights<Real> grad_loss = loss_weights<Real>(gradients.grad_loss, problem_.batch);
    joiner_.write_gradient(joiner_.rows(problem_, "logits", problem_.logits), grad, grad_loss, stream);
    launch_threads(multi_blank_gradient<Storage, Real>, lattice_.tokens.node_threads(), stream, lattice_, grad,
                   grad_loss);
  }

  void read_stage(losscheck_stage stage, void* values, void* stream) const override {
    lattice_.tokens.read_stage(stage, static_cast<Real*>(values), stream);
  }

 private:
  const losscheck_problem& problem_;
  Joiner<Storage> joiner_;
  MultiBlankLattice<Real> lattice_;
};

}  // namespace

void use_multi_blank(const losscheck_problem& problem, Arena& arena, LossUser user) {
  use_loss<MultiBlank>("logits", problem.logits.dtype, problem, arena, user);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
